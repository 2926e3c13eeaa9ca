"""What every study says of a trained network."""

from typing import Any

import pandas as pd
from torch import Tensor, nn

from beoskit.theory.certificate import certify
from beoskit.theory.trajectory import below_edge_from
from beoskit.training.run import TrainingRun

RARE_RATE = 0.1
"""The paper calls a neuron specialised if it is active on less than this share of the data."""
COMMON_RATE = 0.4
AT_EDGE = (0.9, 1.1)
"""Mean sharpness within these multiples of the threshold counts as being at the edge."""
EDGE_SLACK = 0.05
"""The share by which sharpness may exceed the threshold, in Definition 1."""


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


def describe_network(network: nn.Module, x: Tensor, y: Tensor, **rule: Any) -> dict[str, Any]:
    """Return the numbers of `certify`, to which `rule` is passed, and of the activations."""
    facts = vars(certify(network, x, y, **rule)).copy()
    del facts["why_no_bound"]  # the commands' losses are squared errors
    neurons = facts.pop("neurons")
    return facts | activation_summary(neurons)


def summarise(run: TrainingRun, x: Tensor, y: Tensor, **rule: Any) -> dict[str, Any]:
    """Return the run's losses and, unless it diverged, what `describe_network` does."""
    summary = {
        "status": run.status,
        "collapsed": run.collapsed,
        "initial_loss": float(run.history.loss.iloc[0]),
        "final_loss": float(run.history.loss.iloc[-1]),
        "threshold": run.threshold,
    }
    if run.status == "diverged":
        return summary | dict.fromkeys(["sharpness", "weighted_path_norm", "bound"])
    start = (
        below_edge_from(run.history, run.threshold, slack=EDGE_SLACK) if run.threshold > 0 else None
    )
    return summary | describe_network(run.network, x, y, **rule) | {"below_edge_from": start}
