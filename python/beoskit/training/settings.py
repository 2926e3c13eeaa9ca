"""The settings of `train` that shape its result."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from beoskit._base.checks import positive_number, whole_number
from beoskit._base.randomness import seed_number
from beoskit._base.stability import stability_threshold


@dataclass
class TrainSettings:
    """The checked settings, as a checkpoint stores them. See `identifying_fields`."""

    lr: float
    loss: str
    warmup: int
    clip: float
    momentum: float
    nesterov: bool
    weight_decay: float
    sharpness_every: int | None
    errors_every: int
    top_k: int
    sharpness_tol: float
    seed: Any
    batch_size: int | None = None
    statistic: str = "auto"

    def __post_init__(self) -> None:
        self.threshold = stability_threshold(
            self.lr, momentum=self.momentum, nesterov=self.nesterov, weight_decay=self.weight_decay
        )
        self.lr, self.weight_decay = float(self.lr), float(self.weight_decay)
        self.momentum, self.nesterov = float(self.momentum), bool(self.nesterov)
        self.warmup = whole_number("warmup", self.warmup, least=0)
        self.clip = math.inf if self.clip == math.inf else positive_number("clip", self.clip)
        if self.sharpness_every is not None:
            self.sharpness_every = whole_number("sharpness_every", self.sharpness_every)
        self.errors_every = whole_number("errors_every", self.errors_every)
        self.top_k = whole_number("top_k", self.top_k)
        self.sharpness_tol = positive_number("sharpness_tol", self.sharpness_tol)
        self.seed = seed_number(self.seed)
        if self.batch_size is not None:
            self.batch_size = whole_number("batch_size", self.batch_size)

    @property
    def accuracy(self) -> dict[str, Any]:
        """The options for a `Recorder`'s eigenvalue searches."""
        return {"top_k": self.top_k, "tol": self.sharpness_tol, "seed": self.seed}

    def warmup_factor(self, steps: np.ndarray | int) -> np.ndarray:
        """Return the factor on lr, during the warm-up, for the update after each of these steps."""
        share: np.ndarray = np.minimum(1, (steps + 1) / max(self.warmup, 1))
        return share
