"""The figure of the library's own plots. Importing this loads Matplotlib."""

from typing import Any

from matplotlib.figure import Figure

from beoskit._base.plotting import own_look


class PaperFigure(Figure):
    """Matplotlib chooses fonts when it saves, by which time any style has ended."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        """Save it at a paper's resolution, and without Type 3 fonts."""
        with own_look():
            super().savefig(*arguments, **options)
