"""The figure of the library's own plots. Importing this loads Matplotlib."""

from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from beoskit._base.plotting import FONTS


class PaperFigure(Figure):
    """Matplotlib chooses fonts when it saves, by which time any style has ended."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        """Save it without Type 3 fonts."""
        with mpl.rc_context(FONTS):
            super().savefig(*arguments, **options)
