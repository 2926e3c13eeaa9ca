"""A run's errors on its training and held-out rows, over both phases of the oscillation."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from beoskit.storage.saved import predict_outputs
from beoskit.training.run import TrainingRun
from beoskit.training.train import quiet_training, train

# The verdict leaves out this share of the rows with the largest errors, and at least one.
_WORST_SHARE = 0.02
# A held-out error that changes by less than this share, late in the run, is level.
_LEVEL = 0.01


@dataclass(frozen=True)
class RowErrors:
    """Each row's squared error, as a mean over the outputs and the two phases."""

    train: np.ndarray
    heldout: np.ndarray

    @property
    def usual(self) -> tuple[np.ndarray, np.ndarray]:
        """Both sets of errors without their worst rows, so that no odd cell decides."""
        train, heldout = (
            np.sort(errors)[: -math.ceil(_WORST_SHARE * len(errors))]
            for errors in (self.train, self.heldout)
        )
        return train, heldout


def both_phases(
    run: TrainingRun, x: Tensor, y: Tensor, settings: dict[str, Any]
) -> list[nn.Module]:
    """Return the trained network, and the one that it alternates with at the edge.

    In that oscillation, momentum acts as the plain step that has the same threshold.
    """
    if run.status == "diverged" or run.collapsed:
        return [run.network]
    decay, warmed = settings["weight_decay"], run.history.lr.iloc[-1] / settings["lr"]
    rule = {name: settings[name] for name in ("loss", "clip", "weight_decay")}
    with quiet_training():
        step = train(run.network, x, y, lr=2 * warmed / (run.threshold + decay), steps=1, **rule)
    return [run.network, step.network]


def predictions(networks: list[nn.Module], x: Tensor) -> Tensor:
    """Return (phases, n, C) outputs, in float64 on the host."""
    return torch.stack(
        [predict_outputs(each, x).cpu().double().view(len(x), -1) for each in networks]
    )


def phase_means(history: pd.DataFrame, column: str) -> "pd.Series[float]":
    """Return a column by step, as the mean of each measurement and the one before it."""
    return history.set_index("step")[column].dropna().rolling(2, min_periods=1).mean()


def heldout_course(history: pd.DataFrame, final: float) -> dict[str, Any]:
    """Return the best held-out error, its step, and whether the error is "rising" at the end."""
    if "heldout_mse" not in history or not math.isfinite(final):
        return dict.fromkeys(["best_heldout_mse", "best_step", "heldout_trend"])
    errors = phase_means(history, "heldout_mse")
    errors.iloc[-1] = final
    earlier, late = (
        float(part.mean()) for part in np.array_split(errors.to_numpy().repeat(8), 8)[-3::2]
    )
    trend = "rising" if late > (1 + _LEVEL) * earlier else "level"
    return {
        "best_heldout_mse": float(errors.min()),
        "best_step": int(errors.index[int(errors.argmin())]),
        "heldout_trend": "falling" if late < (1 - _LEVEL) * earlier else trend,
    }
