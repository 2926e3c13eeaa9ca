"""Says in plain words what a run on a user's table did."""

import math
from dataclasses import asdict, dataclass
from typing import Any

from torch import Tensor

from beoskit.experiments.outcome import AT_EDGE
from beoskit.experiments.table_errors import RowErrors
from beoskit.training.health import shared_rows_warning
from beoskit.training.run import TrainingRun

_LEAST_HELDOUT_ROWS = 10
# The held-out error as a multiple of the training error.
_MEMORISES, _PARTLY = 4, 1.25
# Of the labels' variance.
_LITTLE_LEARNT, _ODD = 0.9, 25
_NOTABLE_DEAD_SHARE = 0.05


@dataclass(frozen=True)
class Verdict:
    """A label for programs and a sentence for people."""

    label: str
    text: str


def on_run(run: TrainingRun, summary: dict[str, Any], errors: RowErrors) -> dict[str, Any]:
    """Return the verdicts for a summary, by their names."""
    found = {"edge": _on_edge(run), "memorisation": _on_memorisation(summary, errors)}
    if found["memorisation"].label != "unknown":
        found["course"] = _on_course(summary)
    return {name: asdict(verdict) for name, verdict in found.items()}


def _on_edge(run: TrainingRun) -> Verdict:
    """Compare the sharpness over the last quarter of the run with the threshold."""
    history = run.history
    if run.status == "diverged":
        return Verdict("diverged", f"The run diverged at step {len(history) - 1:,}.")
    late = float(history.sharpness[3 * len(history) // 4 :].mean())
    facts = (
        f"over the last quarter of the steps its sharpness averaged {late:.3g}, "
        f"against the threshold {run.threshold:.3g}."
    )
    if late < AT_EDGE[0] * run.threshold:
        return Verdict("below", f"The run is below the edge of stability: {facts}")
    if late > AT_EDGE[1] * run.threshold:
        return Verdict("above", f"The run is above the edge of stability, and unstable: {facts}")
    return Verdict("at", f"The run is at the edge of stability: {facts}")


def _on_memorisation(summary: dict[str, Any], errors: RowErrors) -> Verdict:
    """Compare the errors on the training and held-out rows with each other, so no scale matters."""
    train, heldout, baseline = (summary[f"{name}_mse"] for name in ("train", "heldout", "baseline"))
    unknown = "Whether it memorises cannot be told"
    if summary["status"] == "diverged":
        return Verdict("unknown", f"{unknown}.")
    if summary["collapsed"]:
        return Verdict("unknown", f"{unknown}: the run collapsed.")
    if baseline == 0:
        return Verdict("unknown", f"{unknown}: the target is constant.")
    if summary["heldout_rows"] < _LEAST_HELDOUT_ROWS:
        return Verdict("unknown", f"{unknown} from {summary['heldout_rows']} held-out rows.")
    facts = (
        f"its mean squared error is {train:.3g} on the training rows and {heldout:.3g} on the "
        f"held-out rows, where always predicting the mean gives {baseline:.3g}."
    )
    if summary["classes"]:
        facts += (
            f" Its accuracy is {summary['train_accuracy']:.1%} on the training rows and "
            f"{summary['heldout_accuracy']:.1%} on the held-out rows."
        )
    seen, unseen = errors.usual
    doubt = math.sqrt(seen.var() / len(seen) + unseen.var() / len(unseen))
    is_clear = unseen.mean() - seen.mean() > 2 * doubt and heldout > _PARTLY * train
    if is_clear and unseen.mean() > _MEMORISES * seen.mean():
        return Verdict("memorises", f"The network memorises its training rows: {facts}")
    if is_clear and unseen.mean() > _PARTLY * seen.mean():
        return Verdict("partly", f"The network memorises its training rows in part: {facts}")
    if train > _LITTLE_LEARNT * baseline:
        return Verdict("underfits", f"The network has learnt little: {facts}")
    if heldout > _PARTLY * train:
        facts += " That difference comes from a few rows, or is within chance."
    return Verdict("generalises", f"The network shows no clear sign of memorising: {facts}")


def _on_course(summary: dict[str, Any]) -> Verdict:
    """Say when the held-out error was lowest, and where it was heading at the end."""
    trend, steps = summary["heldout_trend"], summary["settings"]["steps"]
    ending = "level" if trend == "level" else f"still {trend}"
    return Verdict(
        trend,
        f"The held-out error was lowest at step {summary['best_step']:,} of {steps:,}, at "
        f"{summary['best_heldout_mse']:.3g}. It ends at {summary['heldout_mse']:.3g}, and over the "
        f"last quarter of the run it is {ending}.",
    )


def odd_rows(errors: RowErrors, rows: Tensor, baseline: float) -> list[str]:
    """Warn if one held-out row makes most of the error. `rows` has their numbers in the file."""
    worst = errors.heldout.max(initial=0)
    is_odd = worst > max(errors.heldout.sum() / 2, _ODD * baseline)
    if len(rows) < _LEAST_HELDOUT_ROWS or not is_odd:
        return []
    return [
        f"Row {rows[errors.heldout.argmax()]} alone makes "
        f"{worst / errors.heldout.sum():.0%} of the held-out error, so the verdict "
        "on memorising leaves it out. Look for an odd cell in it."
    ]


def run_warnings(run: TrainingRun, summary: dict[str, Any]) -> list[str]:
    """Return what may make the run mislead, or differ from the theory's gradient descent."""
    history, settings = run.history, summary["settings"]
    lower = "--lr or --weight-decay" if settings["weight_decay"] > 0 else "--lr"
    found = [f"{run._collapse} Lower {lower}, or use --warmup."] if run.collapsed else []
    if summary["shared_rows"] > 0:
        shared = shared_rows_warning(summary["shared_rows"], summary["heldout_rows"])
        found.append(f"{shared} The table has rows with the same features.")
    initial = history.sharpness[0]
    if initial > run.threshold:
        found.append(
            f"The run starts above the threshold: sharpness {initial:.3g} against "
            f"{run.threshold:.3g}. Early spikes in the loss can kill neurons. "
            f"Use --lr below {settings['lr'] * run.threshold / initial:.2g}, or --warmup."
        )
    updates = history[:-1]
    clipped = updates.step[updates.gradient_norm > settings["clip"]]
    if len(clipped) > 0:
        found.append(
            f"Clipping shortened {len(clipped):,} of {len(updates):,} steps, the last at step "
            f"{clipped.iloc[-1]:,}. The threshold does not govern those. "
            "Lower --lr or raise --clip."
        )
    if summary.get("dead_share", 0) >= _NOTABLE_DEAD_SHARE:
        found.append(
            f"{summary['dead_share']:.0%} of the neurons are dead: no training row activates "
            "them, so the network is narrower than it looks. "
            "A lower --lr, or --warmup, may keep more."
        )
    return found
