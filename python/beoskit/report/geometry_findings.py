"""Says in plain words what was measured of a table's geometry."""

import itertools
import math
from typing import Any

_NOTABLE_REPEATS = 0.05


def share(found: dict[str, Any], network: str) -> str:
    """Show the share of noise that "descent" or the "stable" network fits, with its error."""
    mean, error = found[f"{network}_mean"], found[f"{network}_error"]
    return "–" if mean is None else f"{mean:.0%}" + ("" if error is None else f" ± {error:.0%}")


def on_noise(noise: dict[str, Any]) -> str:
    """Say how much noise the data lets the two networks fit."""
    data, sphere = noise["data"], noise["sphere"]
    return (
        f"Given random labels on {noise['rows']:,} of these rows, gradient descent fits "
        f"{share(data, 'descent')} of that noise, and a stable network can fit at least "
        f"{share(data, 'stable')}. On a sphere of that size they fit {share(sphere, 'descent')} "
        f"and {share(sphere, 'stable')}."
    )


def on_isolation(isolation: dict[str, Any]) -> str:
    """Give the mean distances, and the share of the rows that are corners."""
    nearest, corners = isolation["mean_nearest"], isolation["corner_share"]["data"]
    text = (
        f"Among {isolation['rows']:,}, a row is on average {nearest['data']:.2f} RMS radii from "
        f"the nearest other, where on a sphere it is {nearest['sphere']:.2f}. One neuron can cut "
        f"{corners:.1%} of the rows off from all the others: those are corners of the hull, and "
        f"have depth 1/n = 1/{isolation['rows']:,}."
    )
    if isolation["repeated_share"] >= _NOTABLE_REPEATS:
        text += (
            f" But {isolation['repeated_share']:.0%} of the rows have a copy, and so count as 0. "
            "If copies share their labels, remove them and measure again."
        )
    return text


def ranking_key(file: dict[str, Any]) -> float:
    """Return what files are ranked by. A stored result may have no measurement of the noise."""
    if file["noise"] is None:
        return float(file["isolation"]["mean_nearest"]["data"])
    return float(file["noise"]["data"]["descent_mean"] or 0)


def on_order(ranked: list[dict[str, Any]]) -> list[str]:
    """Rank files by the noise that descent fits, and say where that order is in doubt."""
    shares = {
        network: ", ".join(
            f"{file['file']} ({share(file['noise']['data'], network)})" for file in ranked
        )
        for network in ("descent", "stable")
    }
    findings = [
        f"From the most random labels that gradient descent fits to the least, at "
        f"{ranked[0]['noise']['rows']:,} rows each: {shares['descent']}.",
        f"A stable network can fit at least: {shares['stable']}.",
    ]
    for first, second in itertools.pairwise(ranked):
        doubt = math.hypot(
            *(file["noise"]["data"]["descent_error"] or 0 for file in (first, second))
        )
        if ranking_key(first) - ranking_key(second) < max(2 * doubt, 0.01):
            findings.append(f"{first['file']} and {second['file']} are too close to call.")
    return findings
