"""Sections that several reports share."""

from collections.abc import Mapping
from typing import Any

from beoskit.report.page import Section, number

_CERTIFICATE_ROWS = {
    "final_loss": "Final loss",
    "sharpness": "Sharpness",
    "threshold": "Stability threshold",
    "path_norm": "Path norm",
    "weighted_path_norm": "Weighted path norm",
    "bound": "… and its bound (Proposition 17)",
    "one_sided_path_norm": "One-sided path norm",
    "tight_bound": "… and its tight bound",
    "kinks": "Pairs of a point and a neuron exactly on the kink",
}


def certificate_section(summaries: Mapping[str, Mapping[str, Any]]) -> Section:
    """Tabulate the certificates of some named networks."""
    rows = [
        [label, *(number(summary.get(key)) for summary in summaries.values())]
        for key, label in _CERTIFICATE_ROWS.items()
    ]
    explanation = (
        "A network's sharpness bounds its path norm, weighted by how much data lies on both sides "
        "of each neuron. Where the weighted norm is far below the plain one, large neurons sit at "
        "the rim of the data, and stability does little to restrain them."
    )
    return Section("Certificate", [explanation], [["", *summaries], *rows])


def settings_table(settings: Mapping[str, Any]) -> list[list[str]]:
    """Tabulate a study's settings."""
    return [["Setting", "Value"], *([name, str(value)] for name, value in settings.items())]
