"""Trains on a user's table."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from beoskit._base.arrays import convert
from beoskit._base.checks import one_of, positive_number, require_memory, whole_number
from beoskit._base.errors import InputError
from beoskit._base.losses import SQUARED_ERRORS
from beoskit._base.randomness import generator
from beoskit._base.stability import stability_threshold
from beoskit._kernels.backends import resolve_device
from beoskit.curvature.sharpness import sharpness
from beoskit.experiments import verdicts
from beoskit.experiments.geometry_study import GeometrySettings, measure_geometry, sample_rows
from beoskit.experiments.outcome import summarise
from beoskit.experiments.results import KeepNetwork, Results
from beoskit.experiments.table_errors import RowErrors, both_phases, heldout_course, predictions
from beoskit.experiments.table_task import Task
from beoskit.geometry.span import RowSpan
from beoskit.storage.saved import SavedNetwork, as_channels, class_numbers
from beoskit.tables.dataset import Dataset
from beoskit.tables.transform import Standardizer
from beoskit.theory.norms import describe_neurons
from beoskit.training.health import count_shared_rows
from beoskit.training.train import quiet_training, train

# Without a step size, the run starts at this share of the threshold: stable, but close enough for
# the sharpness to reach the edge.
_START_SHARE = 0.8
_LARGEST_DEFAULT_LR = 0.5
# The certificate's eigen-solver holds about 40 float64 vectors. Refuse now, not after the training.
_BYTES_FOR_PARAMETER = 320
# These let a refused checkpoint say why the network or the data differs.
_NAMED_IN_CHECKPOINT = ("width", "heldout", "standardize")
_RULE = ("loss", "momentum", "nesterov", "weight_decay")
# A run with several outputs or with patches takes fewer steps where that keeps it to this many
# multiply-adds, and then measures its sharpness only so many times.
_STEPS, _LEAST_STEPS, _WORK, _SHARPNESS_EVERY, _MEASUREMENTS = 5000, 200, 3e12, 25, 12
# The report's section on geometry is a brief form of `beoskit geometry`.
_DIRECTIONS, _MOST_GEOMETRY_ROWS = 2000, 2000


@dataclass(frozen=True)
class TableSettings:
    """The options of `beoskit run` that shape its result."""

    width: int
    lr: float | None
    steps: int | None
    loss: str | None
    momentum: float
    nesterov: bool
    weight_decay: float
    clip: float
    warmup: int
    heldout: float
    standardize: bool
    sharpness_every: int | None
    seed: int
    device: str


def study_table(
    data: Dataset,
    task: Task,
    settings: TableSettings,
    checkpoint: Path,
    every: int | None,
    keep: KeepNetwork,
    *,
    progress: bool,
) -> Results:
    """Split, scale, train, certify and judge. With `every`, the training uses the checkpoint."""
    device, seed = resolve_device(settings.device), settings.seed
    trained, held = _split(len(data.x), settings.heldout, seed)
    transform = task.transform(data.x, trained) if settings.standardize else None
    inputs = convert("x", transform.inputs(data.x) if transform else data.x, torch.float32, device)
    labels = convert("y", transform.labels(task.y) if transform else task.y, torch.float32, device)

    # A checkpoint stays in the table's own columns: another machine would round the span otherwise.
    span = RowSpan(inputs if every is None and task.patch is None else None)
    points = as_channels(span.points(inputs), task.image_shape).to(device)
    x, y = points[trained], labels[trained]
    size = min(task.inputs_of_neuron(inputs), points[0].numel()) + task.outputs + 1
    needed = _BYTES_FOR_PARAMETER * whole_number("width", settings.width) * size
    require_memory(needed, f"A run of width {settings.width:,}", "Lower --width.", device)
    first, *others = task.random_parts(task.inputs_of_neuron(inputs), settings.width, seed)
    start = task.network(span.directions(first), *others).to(device)

    chosen = _with_defaults(settings, task, start, x, y)
    rule = {name: chosen[name] for name in ("lr", *_RULE)}
    with quiet_training():
        run = train(
            start,
            x,
            y,
            **rule,
            **{name: chosen[name] for name in ("steps", "clip", "warmup", "sharpness_every")},
            checkpoint=None if every is None else checkpoint,
            checkpoint_settings={name: chosen[name] for name in _NAMED_IN_CHECKPOINT},
            checkpoint_every=1 if every is None else every,
            heldout=(points[held], labels[held]) if len(held) > 0 else None,
            progress=progress and "training",
            seed=seed,
        )
    last, *others = (part.detach() for part in run.network.parameters())
    network = task.network(span.restore(last.flatten(1), first), *others)
    names = data.feature_names, data.target_name
    keep(
        "network",
        SavedNetwork(network, transform, *names, data.columns, task.classes, task.image_shape),
    )

    outputs = predictions(both_phases(run, x, y, chosen), points)
    exact = labels.cpu().double().view(len(labels), -1)
    squares = (outputs - exact).square().mean((0, 2))
    errors = RowErrors(squares[trained].numpy(), squares[held].numpy())
    summary = {
        "rows": len(data.x),
        "features": len(data.feature_names),
        "feature_names": data.feature_names,
        "target": data.target_name,
        "classes": task.classes,
        "heldout_rows": len(held),
        "shared_rows": count_shared_rows(inputs[held], inputs[trained]),
        "settings": chosen | {"patch": task.patch},
        **summarise(run, x, y, **rule),
        "train_mse": squares[trained].mean().item(),
        "heldout_mse": squares[held].mean().item(),
        "baseline_mse": exact[trained].var(0, correction=0).mean().item(),
        **_accuracies(task, transform, outputs, {"train": trained, "heldout": held}),
        **heldout_course(run.history, squares[held].mean().item()),
        "notes": [*data.notes, task.note],
    }
    summary["verdicts"] = verdicts.on_run(run, summary, errors)
    summary["warnings"] = verdicts.run_warnings(run, summary) + verdicts.odd_rows(
        errors, data.rows[held], summary["baseline_mse"]
    )
    tables = {"history": run.history, "neurons": describe_neurons(run.network, x)}
    brief = GeometrySettings(
        _DIRECTIONS, _MOST_GEOMETRY_ROWS, settings.standardize, seed, settings.device
    )
    found = measure_geometry(sample_rows(data, trained, brief), transform, brief, progress=progress)
    summary["geometry"], more_tables = found or (None, {})
    return Results("run", summary, tables | more_tables)


def _accuracies(
    task: Task, transform: Standardizer | None, outputs: Tensor, parts: dict[str, Tensor]
) -> dict[str, float]:
    """Return the share of each part's rows whose class is right, as a mean over the phases."""
    if task.classes is None:
        return {f"{name}_accuracy": math.nan for name in parts}
    raw = outputs if transform is None else transform.predictions(outputs)
    found = torch.stack([class_numbers(phase, task.classes) for phase in raw])
    right = (found == class_numbers(task.y, task.classes)).double()
    return {f"{name}_accuracy": right[:, rows].mean().item() for name, rows in parts.items()}


def _split(n: int, share: float, seed: int) -> tuple[Tensor, Tensor]:
    if positive_number("--heldout", share, or_zero=True) >= 1:
        raise InputError(f"--heldout is a share of the rows, so it must be below 1, not {share}.")
    count = min(round(n * share), n - 1)
    order = torch.from_numpy(generator(seed, "split").permutation(n))
    return order[count:].sort().values, order[:count].sort().values


def _with_defaults(
    settings: TableSettings, task: Task, network: nn.Module, x: Tensor, y: Tensor
) -> dict[str, Any]:
    """Return the settings, with those filled in that follow from the data."""
    chosen = asdict(settings)
    work = x.numel() * settings.width * (task.patch or 1) ** 2
    is_fused = task.patch is None and task.outputs == 1
    steps = _STEPS if is_fused else int(min(max(round(_WORK / work, -2), _LEAST_STEPS), _STEPS))
    defaults = {
        "steps": steps,
        "sharpness_every": _SHARPNESS_EVERY if steps == _STEPS else steps // _MEASUREMENTS | 1,
        "loss": "half_mse" if task.outputs == 1 else "half_sse",
    }
    chosen |= {name: value for name, value in defaults.items() if chosen[name] is None}
    one_of("loss", chosen["loss"], SQUARED_ERRORS)
    if settings.lr is None:
        decay = positive_number("weight_decay", settings.weight_decay, or_zero=True)
        initial = sharpness(network, x, y, loss=chosen["loss"]).value + decay
        at_unit_lr = stability_threshold(1, momentum=settings.momentum, nesterov=settings.nesterov)
        chosen["lr"] = float(f"{min(_START_SHARE * at_unit_lr / initial, _LARGEST_DEFAULT_LR):.2g}")
    return chosen
