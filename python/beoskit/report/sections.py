"""Sections that several reports share."""

from collections.abc import Mapping
from typing import Any

from beoskit.experiments.outcome import EDGE_SLACK
from beoskit.report.page import Section, number

WORST_STABLE = (
    "The worst stable network is not trained. It is the closest fit to the same labels that a "
    "search finds among the networks that are proved stable at the same step size. Another may fit "
    "more closely, so it shows the least that stability allows."
)
_CERTIFICATE_ROWS = {
    "final_loss": "Loss at the last step",
    "clean_mse": "MSE against the noiseless labels",
    "fresh_mse": "MSE on fresh noisy samples",
    "sharpness": "Sharpness at the last step",
    "threshold": "Stability threshold",
    "below_edge": "That is at most the threshold",
    "below_edge_from": f"Never over {EDGE_SLACK:.0%} above the threshold from step",
    "mean_activation_rate": "Mean activation rate",
    "path_norm": "Path norm",
    "weighted_path_norm": "Weighted path norm",
    "bound": "… and its bound (Proposition 17)",
    "sharpness_term": "… of which from the sharpness",
    "residual_term": "… and from the residuals",
    "one_sided_path_norm": "One-sided path norm",
    "tight_bound": "… and its tight bound",
    "kinks": "Pairs of a point and a neuron exactly on the kink",
}


def _cell(summary: Mapping[str, Any], key: str) -> str:
    if key == "below_edge" and key in summary:
        return (
            f"{'yes' if summary[key] else 'no'}, {'proved' if summary['proved'] else 'estimated'}"
        )
    return number(summary.get(key))


def certificate_section(summaries: Mapping[str, Mapping[str, Any]], *notes: str) -> Section:
    """Tabulate the certificates of some named networks."""
    rows = [
        [label, *(_cell(summary, key) for summary in summaries.values())]
        for key, label in _CERTIFICATE_ROWS.items()
        if any(key in summary for summary in summaries.values())
    ]
    explanation = (
        "A network's sharpness bounds its path norm, weighted by how much data lies on both sides "
        "of each neuron. Where the weighted norm is far below the plain one, large neurons sit at "
        "the rim of the data, and stability does little to restrain them. A run at the edge of "
        "stability hovers about the threshold, so its last step may be on either side."
    )
    return Section("Certificate", [explanation, *notes], [["", *summaries], *rows])


def settings_table(settings: Mapping[str, Any]) -> list[list[str]]:
    """Tabulate a study's settings."""
    return [["Setting", "Value"], *([name, str(value)] for name, value in settings.items())]
