"""`beoskit info`."""

import platform
from importlib.metadata import version

from beoskit._kernels.backends import describe_backends


def describe_installation() -> dict[str, str]:
    """Return the versions and backends that a bug report needs."""
    versions = {name: version(name) for name in ("beoskit", "torch", "numpy")}
    system = {"python": platform.python_version(), "platform": platform.platform()}
    return versions | system | describe_backends()
