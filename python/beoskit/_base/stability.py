"""The sharpness above which gradient descent is unstable."""

import math

from beoskit._base.checks import positive_number
from beoskit._base.errors import InputError


def stability_threshold(
    lr: float, *, momentum: float = 0.0, nesterov: bool = False, weight_decay: float = 0.0
) -> float:
    """Return the largest stable sharpness of the loss, for `torch.optim.SGD` with these settings.

    It is 2/η, or (2 + 2μ)/η with heavy-ball momentum μ, or (2 + 2μ)/((1 + 2μ)η) with Nesterov's.

    Parameters:
        lr: The step size η.
        momentum: μ, which is below 1.
        nesterov: Whether the momentum is Nesterov's.
        weight_decay: It adds to every eigenvalue, and is subtracted from the result, because
            beoskit's sharpness is always that of the loss alone.

    >>> stability_threshold(0.1), stability_threshold(0.1, momentum=0.5, nesterov=True)
    (20.0, 15.0)
    """
    lr, momentum = positive_number("lr", lr), positive_number("momentum", momentum, or_zero=True)
    if momentum >= 1:
        raise InputError(f"momentum must be below 1, not {momentum:g}.")
    if nesterov and momentum == 0:
        raise InputError("nesterov needs a momentum above 0.")
    decay = positive_number("weight_decay", weight_decay, or_zero=True)
    return sgd_limit(lr, momentum, nesterov) - decay


def sgd_limit(lr: float, momentum: float, nesterov: bool = False) -> float:
    """Return SGD's limit on the sharpness plus the weight decay, or NaN if none is stable."""
    if momentum >= 1:
        return math.nan
    return (2 + 2 * momentum) / (1 + 2 * momentum if nesterov else 1) / lr if lr > 0 else math.inf
