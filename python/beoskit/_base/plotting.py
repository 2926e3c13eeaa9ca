"""Axes for the library's own plots. Matplotlib loads only when one is asked for."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def axes_to_draw_on(ax: "Axes | None") -> "Axes":
    """Return `ax`, or the axes of a new pyplot figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot  # noqa: PLC0415

    return pyplot.subplots(figsize=(6, 3), layout="constrained")[1]
