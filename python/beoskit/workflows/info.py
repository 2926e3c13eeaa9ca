"""`beoskit info`."""

import platform
from collections.abc import Iterator
from importlib.metadata import version

from beoskit._base.errors import InputError
from beoskit._kernels.backends import describe_backends
from beoskit.experiments.self_check import compare_backends


def describe_installation() -> dict[str, str]:
    """Return the versions and backends that a bug report needs."""
    versions = {name: version(name) for name in ("beoskit", "torch", "numpy")}
    system = {"python": platform.python_version(), "platform": platform.platform()}
    return versions | system | describe_backends()


def check_installation() -> Iterator[str]:
    """Yield a line for each backend and precision, then raise if any was wrong."""
    failed = []
    for found in compare_backends():
        name = f"{found.backend} {str(found.dtype).removeprefix('torch.')}"
        verdict = "ok" if found.passed else "WRONG"
        yield f"{name + ':':25} {verdict} ({found.detail})"
        failed += [] if found.passed else [name]
    if failed:
        raise InputError(f"Wrong answers from {', '.join(failed)}. Report this output as a bug.")
