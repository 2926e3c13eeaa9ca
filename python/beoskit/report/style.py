"""What the figures of reports are made of."""

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from beoskit._base.plotting import as_text

_TEXT_WIDTH_INCHES = 7.0
_MOST_ZEROS, _RAISED = 3, str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def panels(
    count: int = 1, *, height: float = 2.7, share: bool = False
) -> tuple[Figure, list[Axes]]:
    """Return a figure as wide as a page's text, with a row of axes."""
    figure = Figure(figsize=(_TEXT_WIDTH_INCHES, height), layout="constrained")
    return figure, list(figure.subplots(1, count, sharex=share, sharey=share, squeeze=False)[0])


def plain_label(text: str, otherwise: str, longest: int = 40) -> str:
    """Keep Matplotlib from reading a user's text as mathematics, and keep it short.

    Text in a script that the font lacks would be empty boxes, so it gives way to `otherwise`.
    """
    text = " ".join(text.split())
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    if not all(font.get_char_index(ord(letter)) for letter in text):
        return otherwise
    return as_text(text if len(text) <= longest else text[: longest - 1] + "…")


def finish_layout(figure: Figure) -> None:
    """Lay a figure out once for all its files, with plain tick labels, which draw quickly."""
    for axis in (axis for ax in figure.axes for axis in (ax.xaxis, ax.yaxis)):
        if isinstance(axis.get_major_formatter(), LogFormatter):
            axis.set_major_formatter(_PlainPowers())
        if isinstance(axis.get_minor_formatter(), LogFormatter):
            axis.set_minor_formatter(_PlainPowers())
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    with matplotlib.rc_context({"figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)  # even an engine that does nothing costs a further drawing


class _PlainPowers(LogFormatter):
    """Labels the same ticks as Matplotlib would."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        if not super().__call__(x, pos):
            return ""
        digit, power = f"{x:.0e}".split("e")
        if abs(int(power)) <= _MOST_ZEROS:
            return f"{x:g}"
        return f"{digit}×10{str(int(power)).translate(_RAISED)}".removeprefix("1×")
