"""Two-layer ReLU networks at the edge of stability: curvature, data geometry and training."""

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from beoskit._public import *  # noqa: F403
else:
    # The names load on first use, so that the command line can answer --help without torch.
    def __getattr__(name: str) -> object:
        public = import_module("beoskit._public") if name == "__all__" or name[0] != "_" else None
        if public is None or name not in ("__all__", *public.__all__):
            raise AttributeError(f"module 'beoskit' has no attribute {name!r}")
        globals()[name] = getattr(public, name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted(["__version__", *__getattr__("__all__")])


__version__ = version("beoskit")
