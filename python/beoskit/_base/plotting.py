"""One look for every figure. Matplotlib loads only when one is asked for."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
GREY = "#555555"

_SETTINGS: dict[Any, Any] = {
    "axes.prop_cycle": f"cycler(color={COLOURS})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # or each drawing measures all the ticks to place the title
    "figure.constrained_layout.use": True,
    "figure.figsize": (6, 3),
    "font.size": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "ps.fonttype": 42,
    "savefig.dpi": 200,
}


@contextmanager
def plot_style() -> Iterator[None]:
    """Give the look of beoskit's reports to the figures that are drawn and saved inside it.

    It has colours that colour-blind readers can tell apart, sizes for a paper, and no Type 3 fonts.
    Your own Matplotlib settings come back afterwards.

    >>> import beoskit as bk, matplotlib
    >>> with bk.plot_style():
    ...     matplotlib.rcParams["pdf.fonttype"]
    42
    """
    import matplotlib.style  # noqa: PLC0415

    with matplotlib.style.context(["default", _SETTINGS]):
        yield


@contextmanager
def default_style() -> Iterator[None]:
    """Apply beoskit's Matplotlib settings, except any that the user has changed."""
    import matplotlib as mpl  # noqa: PLC0415

    ours = {k: v for k, v in _SETTINGS.items() if mpl.rcParams[k] == mpl.rcParamsDefault[k]}
    with mpl.rc_context(ours):
        yield


def style_for(ax: "Axes") -> AbstractContextManager[None]:
    """Return the style for adding to these axes, which is beoskit's only if it made them."""
    from beoskit._base.figure import PaperFigure  # noqa: PLC0415

    return default_style() if isinstance(ax.figure, PaperFigure) else nullcontext()


def axes_to_draw_on(ax: "Axes | None") -> "Axes":
    """Return `ax`, or the one panel of a new figure."""
    return new_panels(1)[0] if ax is None else ax


def new_panels(count: int) -> list["Axes"]:
    """Return a row of axes in a new pyplot figure, which has beoskit's style."""
    from matplotlib import pyplot  # noqa: PLC0415

    from beoskit._base.figure import PaperFigure  # noqa: PLC0415

    with default_style():
        return list(pyplot.subplots(1, count, squeeze=False, FigureClass=PaperFigure)[1][0])


def as_text(label: object) -> str:
    """Escape a user's label, so that Matplotlib neither reads a formula in it nor hides it."""
    text = str(label).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text
