"""The keys of a sweep's spec, and what values they take."""

import difflib
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from beoskit._base.errors import InputError

T = TypeVar("T")
Values = Annotated[
    list[T],
    Field(min_length=1),
    BeforeValidator(
        lambda given: list(given) if isinstance(given, list | tuple | range) else [given]
    ),
]
Count = Annotated[int, Field(gt=0)]
Whole = Annotated[int, Field(ge=0)]
PositiveFloat = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Size = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Kind = Literal["sphere", "ball", "beta", "gaussian", "mixture", "file", "file_gaussian"]
Teacher = Literal["quadratic", "linear", "relu", "target", "classes"]
LossName = Literal["half_mse", "mse", "half_sse", "cross_entropy", "logistic"]
Optimizer = Literal["sgd", "nesterov", "rmsprop", "adam", "adamw"]
Activation = Literal["relu", "leaky_relu", "elu", "gelu", "silu", "softplus", "tanh"]

_MOST_SEEDS = 100_000
_OTHER_NAMES = {
    "α": "alpha", "η": "lr", "eta": "lr", "step_size": "lr", "learning_rate": "lr", "dim": "d",
    "data": "file", "k": "width", "samples": "n", "layers": "hidden_layers", "scale": "init_scale",
    "initialisation": "init", "nesterov": "optimizer", "beta1": "momentum", "label_noise": "noise",
    "hull_distance": "distance", "worst_stable": "worst_case",
}  # fmt: skip


class ReadSection(BaseModel):
    """The other options of `read_dataset`."""

    model_config = ConfigDict(strict=True, extra="forbid")

    labels: str | None = None
    keep: Values[str | int] = []
    drop_incomplete: bool = False
    positive: str | int | float | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header_row: int | None = None
    sheet: str | None = None
    encoding: str | None = None


class SweepGrid(BaseModel):
    """Every combination of these values is a cell. docs/reference/sweeps.md explains the keys."""

    model_config = ConfigDict(strict=True, extra="forbid")

    distribution: Values[Kind] | None = None
    file: Values[str] | None = None
    n: Values[Count]
    d: Values[Count] | None = None
    m: Values[Count] = [1]
    components: Values[Count] = [20]
    alpha: Values[PositiveFloat] | None = None
    teacher: Values[Teacher] = ["quadratic"]
    signal: Values[PositiveFloat] | None = None
    noise: Values[Size] = [1.0]
    width: Values[Count] = [256]
    hidden_layers: Values[Annotated[int, Field(gt=0, le=1000)]] = [1]
    activation: Values[Activation] = ["relu"]
    init: Values[Literal["linear", "kaiming"]] = ["linear"]
    init_scale: Values[PositiveFloat] = [1.0]
    optimizer: Values[Optimizer] = ["sgd"]
    momentum: Values[Annotated[float, Field(ge=0, lt=1)]] | None = None
    batch_size: Values[Count | Literal["full"]] = ["full"]
    lr: Values[PositiveFloat]
    steps: Values[Whole] | None = None
    time: Values[PositiveFloat] | None = None
    warmup: Values[Whole] = [0]
    weight_decay: Values[Size] = [0.0]
    loss: Values[LossName] = ["half_mse"]
    clip: Values[Annotated[float, Field(gt=0)]] = [50.0]
    seeds: Annotated[list[Whole], Field(min_length=1)] = [0]
    fresh: Annotated[int, Field(ge=2)] = 20_000
    depth: bool = False
    distance: bool = False
    worst_case: bool = False
    target: str | int | None = None
    drop: Values[str | int] = []
    read: ReadSection | None = None

    @field_validator("seeds", mode="before")
    @classmethod
    def _count_seeds(cls, given: object) -> object:
        if type(given) is int and not 0 < given <= _MOST_SEEDS:
            raise ValueError(f"it must be a list, or a count from 1 to {_MOST_SEEDS:,}")
        given = range(given) if type(given) is int else given
        return list(given) if isinstance(given, tuple | range) else given

    @field_validator("depth", mode="before")
    @classmethod
    def _tell_the_depths_apart(cls, given: object) -> object:
        if not isinstance(given, bool):
            raise ValueError(
                "it is true or false, for whether to measure the data's halfspace depth. "
                "The network's depth is hidden_layers"
            )
        return given


def checked_grid(table: Mapping[str, Any]) -> SweepGrid:
    """Return the grid, or raise an error that names the first wrong key."""
    known = [*SweepGrid.model_fields, "title", "case"]
    for key in (key for key in table if key not in SweepGrid.model_fields):
        names = {name: name for name in known} | _OTHER_NAMES
        nearest = difflib.get_close_matches(str(key).lower(), names, 1, cutoff=0)[0]
        raise InputError(f"There is no key {key!r} here. Did you mean {names[nearest]!r}?")
    try:
        return SweepGrid.model_validate(dict(table))
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"][: 2 if fault["loc"][0] == "read" else 1]))
        if fault["type"] == "missing":
            raise InputError(f"The key {key!r} is missing. Give a value or a list.") from None
        reason = fault["msg"].removeprefix("Value error, ")
        if key == "batch_size":
            reason = "Input should be a number of rows, or 'full'"
        raise InputError(f"{key} cannot be {fault['input']!r}: {reason}.") from None
