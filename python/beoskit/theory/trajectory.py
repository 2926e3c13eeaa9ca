"""Definition 1: whether a run ends up below the edge of stability."""

from typing import TYPE_CHECKING

from beoskit._base.checks import positive_number
from beoskit._base.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


def below_edge_from(history: "pd.DataFrame", threshold: float, *, slack: float = 0.0) -> int | None:
    """Return the first measured step from which the sharpness stays below the threshold.

    It is None if the last measurement is above the threshold, or if the run diverged. Steps that
    were not measured may still have been above it.

    Parameters:
        history: A table with the columns step and sharpness, as from `train` or a monitor.
        threshold: The limit on the sharpness, such as `run.threshold`.
        slack: The share by which the sharpness may exceed the threshold.

    >>> import pandas as pd
    >>> history = pd.DataFrame({"step": [0, 10, 20, 30], "sharpness": [4.0, 6.0, 5.1, 4.9]})
    >>> below_edge_from(history, 5), below_edge_from(history, 5, slack=0.05)
    (30, 20)
    """
    limit = positive_number("threshold", threshold) * (
        1 + positive_number("slack", slack, or_zero=True)
    )
    if (
        not {"step", "sharpness"} <= set(getattr(history, "columns", ()))
        or history.sharpness.isna().all()
    ):
        raise InputError("history has no measured sharpness. Train with sharpness_every.")
    if "loss" in history and not history.loss.iloc[-1] < float("inf"):
        return None
    measured = history[history.sharpness.notna()].sort_values("step")
    stays_below = measured.sharpness[::-1].cummax()[::-1] <= limit
    return int(measured.step[stays_below].iloc[0]) if stays_below.any() else None
