"""Runs one cell of a sweep, as a pure function of its settings."""

import math
import time
from dataclasses import asdict
from functools import partial
from typing import Any

import torch
from torch import Tensor

from beoskit._base.threads import using_threads
from beoskit._kernels.backends import resolve_device
from beoskit.curvature.sharpness import sharpness
from beoskit.experiments.sweeps.cell import Cell
from beoskit.experiments.sweeps.data import FileRows, draw
from beoskit.experiments.sweeps.measures import (
    MEASURES,
    measure_fit,
    measure_neurons,
    measure_points,
    measure_worst_case,
)
from beoskit.experiments.sweeps.models import initial_model
from beoskit.network import TwoLayerReLU
from beoskit.training.run import TrainingRun
from beoskit.training.train import quiet_training, train
from beoskit.two_layer.description import TwoLayer, describe_two_layer


def run_cell(cell: Cell, rows: FileRows | None, device: str, threads: int) -> dict[str, Any]:
    """Return the cell's row of results. An error is recorded in the row, and not raised."""
    start = time.perf_counter()
    try:
        with using_threads(1), torch.inference_mode(False):
            found = _train_and_measure(cell, rows, resolve_device(device), threads)
    except Exception as error:
        found = failure(error)
    return asdict(cell) | found | {"device": device, "seconds": time.perf_counter() - start}


def failure(error: BaseException) -> dict[str, Any]:
    """Return the part of a row that tells of an error."""
    return {"status": "failed", "error": f"{type(error).__name__}: {error}"}


def _train_and_measure(
    cell: Cell, rows: FileRows | None, device: torch.device, threads: int
) -> dict[str, Any]:
    points, labels = draw(cell, rows)
    points = points.to(device)
    x, y = points[: cell.n], labels.targets(cell.loss).to(device)
    with using_threads(threads if cell.is_all_kernels else 1):
        run = _train(cell, x, y)
    last = run.history.iloc[-1]
    if run.status == "diverged":
        return {"status": "diverged", "error": f"at step {int(last.step)}"}
    is_two_layer = (
        isinstance(found := describe_two_layer(run.network), TwoLayer) and found.is_dense_scalar
    )
    network = TwoLayerReLU.from_sequential(run.network) if is_two_layer else run.network
    return {
        "status": "completed",
        "collapsed": run.collapsed,
        "error": run._collapse,
        **dict.fromkeys(MEASURES),
        "sharpness": sharpness(network, x, y, loss=cell.loss).value,
        "threshold": run.threshold,
        "edge_ratio": float(last.get("edge_ratio", math.nan)),
        **measure_fit(cell, network, points, labels),
        **measure_neurons(network, x),
        **measure_points(cell, points),
        **measure_worst_case(cell, points, labels),
    }


def _train(cell: Cell, x: Tensor, y: Tensor) -> TrainingRun:
    with quiet_training():
        return train(
            initial_model(cell, outputs=y.shape[1]).to(x.device),
            x,
            y,
            lr=cell.lr,
            steps=cell.steps,
            loss=cell.loss,
            clip=cell.clip,
            warmup=cell.warmup,
            weight_decay=cell.weight_decay,
            batch_size=cell.batch_size if cell.rows_in_step < cell.n else None,
            sharpness_every=2 * cell.steps + 1,  # only the first step and the last
            seed=cell.seed,
            **_update_rule(cell),
        )


def _update_rule(cell: Cell) -> dict[str, Any]:
    """Return the options of `train` for the cell's optimiser and momentum."""
    # Left to itself, AdamW would decay the weights of a cell that has no weight decay.
    adam: dict[str, Any] = {"betas": (cell.momentum, 0.999), "weight_decay": cell.weight_decay}
    rules: dict[str, dict[str, Any]] = {
        "sgd": {"momentum": cell.momentum},
        "nesterov": {"momentum": cell.momentum, "nesterov": cell.momentum > 0},
        "rmsprop": {"momentum": cell.momentum, "optimizer": torch.optim.RMSprop},
        "adam": {"optimizer": partial(torch.optim.Adam, **adam)},
        "adamw": {"optimizer": partial(torch.optim.AdamW, **adam)},
    }
    return rules[cell.optimizer]
