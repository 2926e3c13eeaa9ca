"""The squared-error losses."""

from beoskit._base.checks import one_of

_SCALES = {"half_mse": 1.0, "mse": 2.0}


def loss_scale(loss: str) -> float:
    """Return the named loss as a multiple of the half mean squared error."""
    return _SCALES[one_of("loss", loss, _SCALES)]
