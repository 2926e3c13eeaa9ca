"""One look for every figure."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from cycler import cycler
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
GREY = "#555555"

_SETTINGS: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "savefig.dpi": 200,
}
_TEXT_WIDTH_INCHES = 7.0


@contextmanager
def house_style() -> Iterator[None]:
    """Draw and save inside this. The user's own Matplotlib settings come back afterwards."""
    with matplotlib.style.context(["default", _SETTINGS]):
        yield


def panels(
    count: int = 1, *, height: float = 2.7, share: bool = False
) -> tuple[Figure, list[Axes]]:
    """Return a figure as wide as a page's text, with a row of axes."""
    figure = Figure(figsize=(_TEXT_WIDTH_INCHES, height), layout="constrained")
    return figure, list(figure.subplots(1, count, sharex=share, sharey=share, squeeze=False)[0])


def literal(text: str, otherwise: str, longest: int = 40) -> str:
    """Keep Matplotlib from reading a user's text as mathematics, and keep it short.

    Text in a script that the font lacks would be empty boxes, so it gives way to `otherwise`.
    """
    text = " ".join(text.split())
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    if not all(font.get_char_index(ord(letter)) for letter in text):
        return otherwise
    return (text if len(text) <= longest else text[: longest - 1] + "…").replace("$", r"\$")
