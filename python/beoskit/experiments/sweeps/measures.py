"""What a sweep records of a trained network, and of its data."""

import math

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from beoskit._base.devices import to_float64
from beoskit._kernels import ops
from beoskit.experiments.outcome import activation_summary
from beoskit.experiments.sweeps.cell import Cell
from beoskit.experiments.sweeps.data import CellLabels
from beoskit.experiments.sweeps.models import count_activations
from beoskit.geometry.depth import halfspace_depth
from beoskit.geometry.hull import hull_distance
from beoskit.labelled.losses import built_in_loss
from beoskit.network import TwoLayerReLU
from beoskit.theory.norms import describe_neurons
from beoskit.training.health import count_shared_rows
from beoskit.two_layer.weights import Weights
from beoskit.worst_case.search import worst_stable

MEASURES = (
    *("train_loss", "train_mse", "clean_mse", "fresh_mse", "gap", "gap_error"),
    *("train_accuracy", "fresh_accuracy"),
    *("sharpness", "threshold", "edge_ratio", "path_norm", "weighted_path_norm"),
    *("mean_activation_rate", "dead_share", "rare_share", "common_share"),
    *("worst_train_mse", "worst_clean_mse", "worst_fresh_mse", "worst_gap"),
    *("mean_depth", "mean_distance", "shared_rows"),
)
_MOST_MEASURED_POINTS = 200
_ROWS_AT_ONCE = 1024


def measure_fit(
    cell: Cell, network: nn.Module, points: Tensor, labels: CellLabels
) -> dict[str, float]:
    """Return the errors on the first n `points`, and on the fresh ones that follow."""
    outputs = _outputs(network, points)
    predicted = _predictions(outputs, cell.loss)
    on_training, on_fresh = predicted[: cell.n], predicted[cell.n :]
    train_mse = float(_squared_distances(on_training, labels.noisy).mean())
    fresh = _squared_distances(on_fresh, labels.mean[cell.n :]) + labels.variance
    found = {
        "train_loss": built_in_loss(cell.loss, outputs[: cell.n], labels.targets(cell.loss)).item(),
        "train_mse": train_mse,
        "clean_mse": float(_squared_distances(on_training, labels.clean[: cell.n]).mean()),
        "fresh_mse": float(fresh.mean()),
        "gap": abs(float(fresh.mean()) - train_mse),
        "gap_error": float(fresh.std() / np.sqrt(len(fresh))),
    }
    if cell.teacher == "classes":
        found["train_accuracy"] = _accuracy(on_training, labels.noisy)
        found["fresh_accuracy"] = _accuracy(on_fresh, labels.clean[cell.n :])
    return found


def measure_worst_case(cell: Cell, points: Tensor, labels: CellLabels) -> dict[str, float]:
    """Return the errors of the stable network that fits the noisy labels most closely.

    Beyond the hull of the training points it may be enormous. The paper's theorem is for networks
    that are bounded, so the gap is that of its outputs held within the size of the largest label.
    """
    if not cell.worst_case:
        return {}
    x, y = points[: cell.n], labels.targets(cell.loss).to(points.device)
    network = worst_stable(x, y, lr=cell.plain_lr, loss=cell.loss, seed=cell.seed)
    found = measure_fit(cell, network, points, labels)
    most = y.abs().max().item()
    found["gap"] = measure_fit(
        cell, nn.Sequential(network, nn.Hardtanh(-most, most)), points, labels
    )["gap"]
    return {f"worst_{name}": found[name] for name in ("train_mse", "clean_mse", "fresh_mse", "gap")}


def measure_neurons(network: nn.Module, x: Tensor) -> dict[str, float]:
    """Return how often the neurons are active, and a two-layer ReLU network's path norms."""
    if isinstance(network, TwoLayerReLU):
        neurons = describe_neurons(network, x)
        norms = {"weighted_path_norm": float(neurons.weighted_size.sum())}
    else:
        counts = sum(count_activations(network, rows).cpu() for rows in x.split(_ROWS_AT_ONCE))
        neurons = pd.DataFrame({"activation_rate": np.asarray(counts) / len(x), "size": math.nan})
        norms = {"path_norm": math.nan}
    return activation_summary(neurons) | norms


def measure_points(cell: Cell, points: Tensor) -> dict[str, float]:
    """Return the measures of the data alone: shared rows, depth and distance to the hull."""
    x = points[: cell.n]
    found: dict[str, float] = {"shared_rows": count_shared_rows(points[cell.n :], x)}
    if cell.depth:
        depths = halfspace_depth(x[:_MOST_MEASURED_POINTS], x, seed=cell.seed).value
        found["mean_depth"] = to_float64(depths).mean().item()
    if cell.distance and cell.n > 1:
        distances = hull_distance(x, rows=slice(_MOST_MEASURED_POINTS)).value
        found["mean_distance"] = to_float64(distances).mean().item()
    return found


@torch.no_grad()
def _outputs(network: nn.Module, points: Tensor) -> Tensor:
    """Return a row for each point, in float64 on the host."""
    if isinstance(network, TwoLayerReLU):
        return ops.predict(ops.pack(points), Weights.of(network).theta)[:, None].cpu()
    return (
        torch.cat([network(rows) for rows in points.split(_ROWS_AT_ONCE)])
        .cpu()
        .double()
        .view(len(points), -1)
    )


def _predictions(outputs: Tensor, loss: str) -> np.ndarray:
    """Return what can be compared with the labels: logits become probabilities."""
    if loss == "logistic":
        return torch.cat([-outputs, outputs], 1).sigmoid().numpy()
    return (outputs.softmax(1) if loss == "cross_entropy" else outputs).numpy()


def _squared_distances(predicted: np.ndarray, labels: np.ndarray) -> np.ndarray:
    distances: np.ndarray = np.square(predicted - labels).sum(1)
    return distances


def _accuracy(predicted: np.ndarray, one_hot: np.ndarray) -> float:
    return float(np.mean(predicted.argmax(1) == one_hot.argmax(1)))
