"""Training at the edge of stability: curvature, data geometry, optimizers and flows."""

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from beoskit._public import *  # noqa: F403
    from beoskit.workflows.sweep import SweepResult as SweepResult
    from beoskit.workflows.sweep import sweep as sweep
else:
    # The names load on first use, so that the command line can answer --help without torch, and
    # the library needs nothing for plots or sweeps.
    _SWEEP_NAMES = ("SweepResult", "sweep")

    def __getattr__(name: str) -> object:
        if name == "__all__":
            return [*import_module("beoskit._public").__all__, *_SWEEP_NAMES]
        if name.startswith("_") or name not in __getattr__("__all__"):
            raise AttributeError(f"module 'beoskit' has no attribute {name!r}")
        home = "beoskit.workflows.sweep" if name in _SWEEP_NAMES else "beoskit._public"
        globals()[name] = getattr(import_module(home), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted(["__version__", *__getattr__("__all__")])


__version__ = version("beoskit")
