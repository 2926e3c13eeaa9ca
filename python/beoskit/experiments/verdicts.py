"""Says in plain words what a user's table is like, and what a run on it did."""

from dataclasses import dataclass
from typing import Any

from beoskit.experiments.outcome import AT_EDGE
from beoskit.training.health import shared_rows_warning
from beoskit.training.run import TrainingRun

_LEAST_HELDOUT_ROWS = 10
# Of the labels' variance.
_NOTABLE_GAP = 0.1
_NOTABLE_DEAD_SHARE = 0.05


@dataclass(frozen=True)
class Verdict:
    """A label for programs and a sentence for people."""

    label: str
    text: str


def on_edge(run: TrainingRun) -> Verdict:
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


def on_memorisation(summary: dict[str, Any]) -> Verdict:
    """Compare the errors on the training and held-out rows with the labels' variance."""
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
        f"held-out rows, where the target's variance is {baseline:.3g}."
    )
    has_gap = heldout - train > _NOTABLE_GAP * baseline
    if has_gap and train < heldout / 4:
        return Verdict("memorises", f"The network memorises: {facts}")
    if has_gap and train < heldout * 0.8:
        return Verdict("partly", f"The network memorises in part: {facts}")
    if train > (1 - _NOTABLE_GAP) * baseline:
        return Verdict(
            "underfits", f"The network has learnt little, and does not memorise: {facts}"
        )
    return Verdict("generalises", f"The network does not memorise: {facts}")


def on_depth(geometry: dict[str, Any]) -> Verdict:
    """Say how many rows a single neuron can cut off from all the others."""
    n, depths, isolated = (
        geometry["rows"],
        geometry["mean_depth"],
        geometry["isolated_share"]["data"],
    )
    if isolated >= 0.99:
        rows = "every row has" if isolated == 1 else f"{isolated:.1%} of the rows have"
        return Verdict(
            "shatterable",
            f"Depth cannot tell this data from a sphere: {rows} depth 1/n = 1/{n:,}, as is usual "
            "with many features. One neuron can cut such a row off from all the others, so "
            "stability alone does not rule out memorising it.",
        )
    facts = (
        f"a single neuron can cut off {isolated:.1%} of the rows. The mean depth is "
        f"{'' if geometry['exact'] else 'at most '}{depths['data']:.3g}, against "
        f"{depths['gaussian']:.3g} for a Gaussian and {depths['sphere']:.3g} for a sphere."
    )
    if isolated >= 0.5:
        return Verdict("mostly", f"By depth, most of the data can be shattered: {facts}")
    if isolated >= 0.1:
        return Verdict("partly", f"By depth, the data can be shattered in part: {facts}")
    return Verdict("deep", f"By depth, the data is hard to shatter: {facts}")


def cautions(run: TrainingRun, summary: dict[str, Any]) -> list[str]:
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
