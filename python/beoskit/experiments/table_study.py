"""Trains on a user's table."""

import warnings
from dataclasses import asdict, dataclass

import torch
from torch import Tensor

from beoskit._base.arrays import convert
from beoskit._base.checks import positive_number
from beoskit._base.errors import BeoskitWarning, InputError
from beoskit._base.losses import loss_scale
from beoskit._base.randomness import generator
from beoskit._kernels.backends import resolve_device
from beoskit.curvature.eigen import sharpness
from beoskit.data.reading.dataset import Dataset
from beoskit.data.reading.table import listed
from beoskit.data.storage import SavedNetwork
from beoskit.data.transform import Standardizer
from beoskit.experiments import verdicts
from beoskit.experiments.outcome import neuron_table, summarise
from beoskit.experiments.results import Results
from beoskit.network import TwoLayerReLU
from beoskit.training.train import train

# Without a step size, the run starts at this share of the threshold: stable, but close enough for
# the sharpness to reach the edge.
_START_SHARE = 0.8
_LARGEST_DEFAULT_LR = 0.5


@dataclass(frozen=True)
class TableSettings:
    """The options of `beoskit run` that shape its result."""

    width: int
    lr: float | None
    steps: int
    loss: str
    clip: float
    warmup: int
    heldout: float
    standardize: bool
    sharpness_every: int
    seed: int
    device: str


def study_table(data: Dataset, settings: TableSettings, *, progress: bool) -> Results:
    """Split, scale, train, certify and judge."""
    if data.y is None:
        raise InputError(
            f"Choose the column to predict with --target: {listed(data.feature_names)}."
        )
    device = resolve_device(settings.device)
    trained, held = _split(len(data.x), settings.heldout, settings.seed)
    transform = Standardizer.fit(data.x[trained], data.y[trained]) if settings.standardize else None
    x = convert("x", transform.inputs(data.x) if transform else data.x, torch.float32, device)
    y = convert("y", transform.labels(data.y) if transform else data.y, torch.float32, device)
    heldout, x, y = (x[held], y[held]), x[trained], y[trained]

    start = TwoLayerReLU.random(x.shape[1], settings.width, seed=settings.seed, dtype=x.dtype)
    start.to(device)
    lr = _default_lr(start, x, y, settings.loss) if settings.lr is None else settings.lr
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Training diverged", BeoskitWarning)
        run = train(
            start,
            x,
            y,
            lr=lr,
            steps=settings.steps,
            loss=settings.loss,
            clip=settings.clip,
            warmup=settings.warmup,
            sharpness_every=settings.sharpness_every,
            heldout=heldout if len(held) > 0 else None,
            progress=progress and "training",
            seed=settings.seed,
        )

    neurons = neuron_table(run.network, x)
    summary = {
        "rows": len(data.x),
        "features": len(data.feature_names),
        "target": data.target_name,
        "heldout_rows": len(held),
        "settings": {**asdict(settings), "lr": lr},
        **summarise(run, neurons, x, y, lr=lr, loss=settings.loss),
        "train_mse": 2 * float(run.history.loss.iloc[-1]) / loss_scale(settings.loss),
        "heldout_mse": float(run.history.heldout_mse.iloc[-1]),
        "baseline_mse": y.double().var(correction=0).item(),
        "notes": data.notes,
    }
    summary["verdicts"] = {
        "edge": asdict(verdicts.on_edge(run)),
        "memorisation": asdict(verdicts.on_memorisation(summary)),
    }
    summary["warnings"] = verdicts.cautions(run, summary)
    saved = SavedNetwork(run.network, transform, data.feature_names, data.target_name)
    return Results("run", summary, {"history": run.history, "neurons": neurons}, {"network": saved})


def _split(n: int, share: float, seed: int) -> tuple[Tensor, Tensor]:
    if positive_number("--heldout", share, or_zero=True) >= 1:
        raise InputError(f"--heldout is a share of the rows, so it must be below 1, not {share}.")
    count = min(round(n * share), n - 1)
    order = torch.from_numpy(generator(seed, "split").permutation(n))
    return order[count:].sort().values, order[:count].sort().values


def _default_lr(network: TwoLayerReLU, x: Tensor, y: Tensor, loss: str) -> float:
    initial = sharpness(network, x, y, loss=loss).value
    return float(f"{min(_START_SHARE * 2 / initial, _LARGEST_DEFAULT_LR):.2g}")
