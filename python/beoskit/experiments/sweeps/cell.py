"""The settings of one run of a sweep."""

import sys
from dataclasses import dataclass, fields, replace

from beoskit._base.formats import identifying_fields
from beoskit._base.stability import sgd_limit
from beoskit.storage.tensor_files import digest

# A step taken from Python costs as long as this many multiply-adds, whatever its size.
_WORK_OF_PYTHON_STEP = 10**7
_WORK_OF_WORST_CASE = 1000  # times n³
KEY_LENGTH = 20


@dataclass(frozen=True)
class Cell:
    """One run's settings, with None for any that do not apply. See `identifying_fields`."""

    distribution: str
    file: str | None
    file_digest: str | None
    n: int
    d: int
    m: int | None
    components: int | None
    alpha: float | None
    teacher: str
    signal: float | None
    noise: float
    width: int
    lr: float
    steps: int
    warmup: int
    weight_decay: float
    loss: str
    clip: float
    fresh: int
    depth: bool
    seed: int
    time: float | None = None
    """lr × steps, if that is how the spec gave the steps."""
    optimizer: str = "sgd"
    momentum: float = 0.0
    batch_size: int | None = None
    """None for all the rows."""
    hidden_layers: int = 1
    activation: str = "relu"
    init: str = "linear"
    init_scale: float = 1.0
    distance: bool = False
    worst_case: bool = False

    @property
    def rows_in_step(self) -> int:
        """How many rows each step sees."""
        return min(self.batch_size or self.n, self.n)

    @property
    def is_all_kernels(self) -> bool:
        """Whether whole steps run in the kernels, whose bits do not depend on the threads."""
        is_two_layer = (self.hidden_layers, self.activation) == (1, "relu")
        is_descent = self.optimizer in ("sgd", "nesterov") and self.rows_in_step == self.n
        return is_two_layer and is_descent and self.teacher != "classes"

    @property
    def plain_lr(self) -> float:
        """The step size at which plain descent has the threshold of this cell's descent."""
        nesterov = self.optimizer == "nesterov"
        room = sgd_limit(self.lr, self.momentum, nesterov) - self.weight_decay
        return 2 / max(room, sys.float_info.min)

    @property
    def work(self) -> int:
        """About how many multiply-adds it takes."""
        for_row = (self.d + 16 + (self.hidden_layers - 1) * self.width) * self.width
        overhead = 0 if self.is_all_kernels else _WORK_OF_PYTHON_STEP
        search = _WORK_OF_WORST_CASE * self.n**3 * self.worst_case
        return (self.rows_in_step * for_row + overhead) * self.steps + search

    @property
    def key(self) -> str:
        """Names the cell's stored row. A file counts by its numbers, and time by its steps."""
        return digest({}, identifying_fields(replace(self, file=None, time=None)))[:KEY_LENGTH]


SETTINGS = [each.name for each in fields(Cell)]
