"""What every study says of a trained network."""

from dataclasses import asdict
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn

from beoskit.network import Weights
from beoskit.theory.certificate import certify
from beoskit.theory.norms import neuron_sizes, neuron_stats
from beoskit.training.train import TrainingRun

RARE_RATE = 0.1
"""The paper calls a neuron specialised if it is active on less than this share of the data."""
COMMON_RATE = 0.4
AT_EDGE = (0.9, 1.1)
"""Mean sharpness within these multiples of the threshold counts as being at the edge."""


def neuron_table(network: nn.Module, x: Tensor) -> pd.DataFrame:
    """Return each neuron's size |v|‖w‖, activation rate, threshold b/‖w‖ and weight g."""
    weights = Weights.of(network)
    stats = neuron_stats(weights, weights.inputs(x))
    w, b, _, _ = weights.split()
    columns = {
        "size": neuron_sizes(weights),
        "activation_rate": stats.upper.count.double() / len(x),
        "threshold": b / torch.linalg.vector_norm(w, dim=1, dtype=torch.float64),
        "g": stats.g.double(),
    }
    return pd.DataFrame({name: column.cpu().numpy() for name, column in columns.items()})


def activation_summary(neurons: pd.DataFrame) -> dict[str, float]:
    """Return the path norm, the mean activation rate and the shares of kinds of neuron."""
    rates = neurons.activation_rate
    return {
        "path_norm": float(neurons["size"].sum()),
        "mean_activation_rate": float(rates.mean()),
        "dead_share": float((rates == 0).mean()),
        "rare_share": float((rates < RARE_RATE).mean()),
        "common_share": float(rates.between(RARE_RATE, COMMON_RATE).mean()),
    }


def summarise(
    run: TrainingRun, neurons: pd.DataFrame, x: Tensor, y: Tensor, *, lr: float, loss: str
) -> dict[str, Any]:
    """Return the run's losses and, unless it diverged, its certificate and activations."""
    summary = {
        "status": run.status,
        "initial_loss": float(run.history.loss.iloc[0]),
        "final_loss": float(run.history.loss.iloc[-1]),
        "threshold": run.threshold,
    }
    if run.status == "diverged":
        return summary | dict.fromkeys(["sharpness", "weighted_path_norm", "bound"])
    return (
        summary | asdict(certify(run.network, x, y, lr=lr, loss=loss)) | activation_summary(neurons)
    )
