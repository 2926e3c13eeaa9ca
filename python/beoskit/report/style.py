"""What the figures of reports are made of."""

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from beoskit._base.plotting import as_text

_TEXT_WIDTH_INCHES = 7.0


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
    return as_text(text if len(text) <= longest else text[: longest - 1] + "…")
