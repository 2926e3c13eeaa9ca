"""The figure of the library's own plots. Importing this loads Matplotlib."""

from typing import Any

from matplotlib.figure import Figure

from beoskit._base.plotting import default_style


class PaperFigure(Figure):
    """A figure that is saved in beoskit's style. Matplotlib chooses fonts only when it saves."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        """Save the figure at a paper's resolution, and without Type 3 fonts."""
        with default_style():
            super().savefig(*arguments, **options)
