"""Trains on a user's table."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from beoskit._base.arrays import convert
from beoskit._base.checks import positive_number, require_memory, whole_number
from beoskit._base.devices import wide
from beoskit._base.errors import InputError
from beoskit._base.losses import loss_scale
from beoskit._base.names import listed
from beoskit._base.randomness import generator
from beoskit._base.stability import stability_threshold
from beoskit._kernels.backends import resolve_device
from beoskit.curvature.sharpness import sharpness
from beoskit.experiments import verdicts
from beoskit.experiments.geometry_study import GeometrySettings, measure_geometry, sample_rows
from beoskit.experiments.outcome import summarise
from beoskit.experiments.results import KeepNetwork, Results
from beoskit.geometry.span import RowSpan
from beoskit.network import TwoLayerReLU
from beoskit.storage.networks import SavedNetwork
from beoskit.tables.dataset import Dataset
from beoskit.tables.transform import Standardizer
from beoskit.theory.norms import describe_neurons
from beoskit.training.checkpoint import COMMAND_SETTINGS, Checkpoint
from beoskit.training.health import count_shared_rows
from beoskit.training.train import quiet_training, train

# Without a step size, the run starts at this share of the threshold: stable, but close enough for
# the sharpness to reach the edge.
_START_SHARE = 0.8
_LARGEST_DEFAULT_LR = 0.5
# The certificate's eigen-solver holds about 40 float64 vectors. Refuse now, not after the training.
_BYTES_FOR_PARAMETER = 320
_RULE = ("loss", "momentum", "nesterov", "weight_decay")
# The report's section on geometry is a brief form of `beoskit geometry`.
_DIRECTIONS, _MOST_GEOMETRY_ROWS = 2000, 2000


@dataclass(frozen=True)
class TableSettings:
    """The options of `beoskit run` that shape its result."""

    width: int
    lr: float | None
    steps: int
    loss: str
    momentum: float
    nesterov: bool
    weight_decay: float
    clip: float
    warmup: int
    heldout: float
    standardize: bool
    sharpness_every: int
    seed: int
    device: str


def study_table(
    data: Dataset,
    settings: TableSettings,
    checkpoint: Path,
    every: int | None,
    keep: KeepNetwork,
    *,
    progress: bool,
) -> Results:
    """Split, scale, train, certify and judge. With `every`, the training uses the checkpoint."""
    if data.y is None:
        raise InputError(
            f"Choose the column to predict with --target: {listed(data.feature_names)}."
        )
    device = resolve_device(settings.device)
    trained, held = _split(len(data.x), settings.heldout, settings.seed)
    transform = Standardizer.fit(data.x[trained], data.y[trained]) if settings.standardize else None
    inputs = convert("x", transform.inputs(data.x) if transform else data.x, torch.float32, device)
    labels = convert("y", transform.labels(data.y) if transform else data.y, torch.float32, device)

    # A checkpoint stays in the table's own columns: another machine would round the span otherwise.
    span = RowSpan(inputs if every is None else None)
    points = span.points(inputs)
    x, y, heldout = points[trained], labels[trained], (points[held], labels[held])
    needed = _BYTES_FOR_PARAMETER * whole_number("width", settings.width) * (x.shape[1] + 2)
    require_memory(needed, f"A run of width {settings.width:,}", "Lower --width.", device)
    drawn = TwoLayerReLU.random(inputs.shape[1], settings.width, seed=settings.seed, dtype=x.dtype)
    start = _with_weights(drawn, span.directions(drawn.w.detach())).to(device)

    rule: dict[str, Any] = {name: getattr(settings, name) for name in _RULE}
    lr = rule["lr"] = _default_lr(start, x, y, settings) if settings.lr is None else settings.lr
    identity = {name: getattr(settings, name) for name in COMMAND_SETTINGS}
    with quiet_training():
        run = train(
            start,
            x,
            y,
            **rule,
            steps=settings.steps,
            checkpoint=None if every is None else Checkpoint(checkpoint, identity),
            checkpoint_every=1 if every is None else every,
            clip=settings.clip,
            warmup=settings.warmup,
            sharpness_every=settings.sharpness_every,
            heldout=heldout if len(held) > 0 else None,
            progress=progress and "training",
            seed=settings.seed,
        )
    network = _with_weights(run.network, span.restore(run.network.w.detach(), drawn.w.detach()))
    keep("network", SavedNetwork(network, transform, data.feature_names, data.target_name))

    summary = {
        "rows": len(data.x),
        "features": len(data.feature_names),
        "feature_names": data.feature_names,
        "target": data.target_name,
        "heldout_rows": len(held),
        "shared_rows": count_shared_rows(inputs[held], inputs[trained]),
        "settings": {**asdict(settings), "lr": lr},
        **summarise(run, x, y, **rule),
        "train_mse": 2 * float(run.history.loss.iloc[-1]) / loss_scale(settings.loss),
        "heldout_mse": float(run.history.iloc[-1].get("heldout_mse", math.nan)),
        "baseline_mse": wide(y).var(correction=0).item(),
        "notes": data.notes,
    }
    summary["verdicts"] = {
        "edge": asdict(verdicts.on_edge(run)),
        "memorisation": asdict(verdicts.on_memorisation(summary)),
    }
    summary["warnings"] = verdicts.cautions(run, summary)
    tables = {"history": run.history, "neurons": describe_neurons(run.network, x)}
    brief = GeometrySettings(
        _DIRECTIONS, _MOST_GEOMETRY_ROWS, settings.standardize, settings.seed, settings.device
    )
    found = measure_geometry(sample_rows(data, trained, brief), transform, brief, progress=progress)
    summary["geometry"], more_tables = found or (None, {})
    return Results("run", summary, tables | more_tables)


def _with_weights(network: TwoLayerReLU, w: Tensor) -> TwoLayerReLU:
    # Restored, the weights of a run that diverged can overflow.
    return TwoLayerReLU(w.nan_to_num(), network.b, network.v, network.beta)


def _split(n: int, share: float, seed: int) -> tuple[Tensor, Tensor]:
    if positive_number("--heldout", share, or_zero=True) >= 1:
        raise InputError(f"--heldout is a share of the rows, so it must be below 1, not {share}.")
    count = min(round(n * share), n - 1)
    order = torch.from_numpy(generator(seed, "split").permutation(n))
    return order[count:].sort().values, order[:count].sort().values


def _default_lr(network: TwoLayerReLU, x: Tensor, y: Tensor, settings: TableSettings) -> float:
    decay = positive_number("weight_decay", settings.weight_decay, or_zero=True)
    initial = sharpness(network, x, y, loss=settings.loss).value + decay
    at_unit_lr = stability_threshold(1, momentum=settings.momentum, nesterov=settings.nesterov)
    return float(f"{min(_START_SHARE * at_unit_lr / initial, _LARGEST_DEFAULT_LR):.2g}")
