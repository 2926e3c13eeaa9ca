"""The squared-error losses."""

from beoskit._base.checks import one_of

_SCALES = {"half_mse": 1.0, "mse": 2.0, "half_sse": 1.0}
SQUARED_ERRORS = tuple(_SCALES)


def loss_scale(loss: str) -> float:
    """Return the named loss as a multiple of the half mean squared error of one output."""
    return _SCALES[one_of("loss", loss, _SCALES)]
