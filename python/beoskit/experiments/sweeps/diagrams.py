"""Finds the parts of a sweep in which two numeric settings vary, and no others."""

import math
from dataclasses import dataclass
from itertools import combinations

import pandas as pd

from beoskit.experiments.sweeps.cell import SETTINGS
from beoskit.experiments.sweeps.names import differences

# Of two with as many values, the earlier is drawn across.
AXES = {
    "lr": "Step size",
    "momentum": "Momentum",
    "batch_size": "Batch size",
    "weight_decay": "Weight decay",
    "init_scale": "Initial scale",
    "width": "Width",
    "hidden_layers": "Hidden layers",
    "n": "Training points",
    "d": "Dimension",
    "m": "Intrinsic dimension",
    "components": "Components",
    "alpha": "α",
    "noise": "Noise",
    "signal": "Signal",
    "steps": "Steps",
    "time": "Step size × steps",
    "warmup": "Warm-up steps",
    "clip": "Clipping norm",
}


@dataclass(frozen=True)
class PhaseDiagram:
    """The cells of one phase diagram, which differ only in the seed, `across` and `up`."""

    name: str
    across: str
    up: str
    cells: pd.DataFrame
    """A full batch has the size infinity here."""


def find_diagrams(cells: pd.DataFrame) -> list[PhaseDiagram]:
    """Put as many cells as can be in as few planes. The cases of a spec may have their own axes."""
    cells = cells.assign(
        batch_size=cells.batch_size.astype(float).fillna(math.inf),
        steps=cells.steps.where(cells.time.isna()),  # else they follow from lr
    )
    planes, left = [], cells[SETTINGS].drop(columns="seed")
    while best := _best_axes(left):
        axes, numbers = best
        across, up = sorted(axes, key=lambda axis: -left[axis][numbers.index].nunique())
        names = differences(cells, aside=[*axes, "seed"])
        for _, part in cells.loc[numbers.index].groupby(numbers):
            planes.append(PhaseDiagram(names[part.index[0]], across, up, part))
        left = left.drop(numbers.index)
    return planes


def _best_axes(settings: pd.DataFrame) -> "tuple[tuple[str, str], pd.Series[int]] | None":
    varying = [name for name in AXES if settings[name].nunique() > 1]
    choices = [(axes, _plane_numbers(settings, *axes)) for axes in combinations(varying, 2)]
    return max(
        (choice for choice in choices if len(choice[1]) > 0),
        key=lambda choice: (len(choice[1]), -choice[1].nunique()),
        default=None,
    )


def _plane_numbers(settings: pd.DataFrame, first: str, second: str) -> "pd.Series[int]":
    """Return the number of the plane with these axes, for each row that is in one."""
    settings = settings.dropna(subset=[first, second])
    others = list(settings.columns.drop([first, second]))
    numbers = settings.groupby(others, dropna=False, sort=False).ngroup()
    tiles = settings.drop_duplicates().groupby(numbers)
    # A line, or a cross that varies one setting at a time, has one tile too few for this.
    is_plane = tiles.size() >= tiles[first].nunique() + tiles[second].nunique()
    return numbers[numbers.map(is_plane).astype(bool)]
