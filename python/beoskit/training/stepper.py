"""The interface between the training loop and whatever takes its steps."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from beoskit._base.arrays import ArrayLike
from beoskit._base.errors import InputError
from beoskit._base.names import column_names, with_columns
from beoskit.training.recorder import Recorder
from beoskit.training.subject import ModelInTraining


@dataclass
class TrainingData:
    """The data of a run. The columns of DataFrames are put in the training data's order."""

    x: ArrayLike
    y: ArrayLike
    heldout: tuple[ArrayLike, ArrayLike] | None
    clean_labels: ArrayLike

    def __post_init__(self) -> None:
        is_pair = isinstance(self.heldout, tuple | list) and len(self.heldout) == 2
        if not (self.heldout is None or is_pair):
            raise InputError("heldout must be a pair (x, y).")
        features, targets = column_names(self.x), column_names(self.y)
        targets = targets if targets and len(targets) > 1 else None  # one has no order to get wrong
        self.clean_labels = with_columns("clean_labels", self.clean_labels, targets)
        if self.heldout is not None:
            x, y = self.heldout
            self.heldout = (
                with_columns("heldout[0]", x, features),
                with_columns("heldout[1]", y, targets),
            )


@dataclass(frozen=True)
class RunIdentity:
    """What a run's result depends on, besides its settings."""

    settings: dict[str, Any]
    arrays: dict[str, list[Tensor]]
    """By the words that a message calls them. A list is empty where nothing was given."""
    probes: dict[str, float] = field(default_factory=dict)
    """Values of the user's functions at the start, which stand in for their code."""
    layers: dict[str, str] = field(default_factory=dict)
    """The class and settings of each layer, which those values need not show."""


class Stepper(ABC):
    """A model in training, with its data and its update rule."""

    subject: ModelInTraining
    recorder: Recorder
    threshold: float
    """The limit on the governing statistic, at the full step size."""
    is_plain = False
    """Whether each update is a multiple of the whole gradient."""
    has_no_whole_loss = False
    """Whether batch statistics keep its batches from adding up to one loss."""
    dtype: torch.dtype
    """The dtype of the updates, if `is_plain`."""
    most_steps: int
    """How many steps it may take in one call."""
    shared_rows: tuple[int, int]
    """How many held-out rows are training rows, and of how many."""

    @abstractmethod
    def compute_gradients(self, rates: np.ndarray) -> np.ndarray:
        """Return the loss and the gradient's norm before each update with these step sizes."""

    @abstractmethod
    def apply_updates(self, step: int) -> None:
        """Apply the updates that `compute_gradients` prepared, which end at this step."""

    @abstractmethod
    def errors(self) -> dict[str, float]:
        """Return the history's columns for the held-out data and the clean labels."""

    @abstractmethod
    def model_copier(self) -> Callable[[], nn.Module]:
        """Return a function that copies the model as it is before `compute_gradients`."""

    @abstractmethod
    def find_collapse(self) -> str | None:
        """Return a sentence if the network has become a constant."""

    @abstractmethod
    def constant_loss(self) -> float:
        """Return the loss of the best constant, or 0 if that is not known."""

    @abstractmethod
    def identity(self) -> RunIdentity:
        """Return what a checkpoint recognises the run by. Call it before the first step."""

    @abstractmethod
    def state(self) -> dict[str, Tensor]:
        """Return all that `restore` needs. Call it before `compute_gradients`."""

    @abstractmethod
    def restore(self, step: int, state: dict[str, Tensor]) -> None:
        """Resume from the stored `state` of this step."""

    def running(self) -> AbstractContextManager[object]:
        """Take over the user's model and generators. Every other method is called within this."""
        return nullcontext()

    def paused(self) -> AbstractContextManager[object]:
        """Give the user's model and generators back for a while, as for a callback."""
        return nullcontext()
