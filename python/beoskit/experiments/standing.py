"""Says where a table's distances stand, and no more than the study in docs/rates.md supports."""

import itertools
from typing import Any

from beoskit.experiments.verdicts import Verdict

# Of the mean distance to the nearest row, in RMS radii. It ranked the study's data sets best.
CLOSE_BELOW, FAR_ABOVE = 0.35, 0.65
TOO_CLOSE_TO_CALL = 0.1
_NOTABLE_REPEATS = 0.05

EVIDENCE_ACROSS = (
    "In beoskit's study of 22 data sets, at 400 and 1,000 rows, the mean distance to the nearest "
    "row ranked them by the label noise that a two-layer network fitted, with a rank correlation "
    "of 0.97; the distance to the hull had 0.93. Neither says how much noise will be fitted, which "
    "also depends on the number of rows and on the training."
)
EVIDENCE_WITHIN = (
    "These are ranked by their distance to the hull. In the study, such rows were memorised "
    "earlier, but only as a weak tendency: the rank correlation was 0.24."
)


def on_isolation(isolation: dict[str, Any]) -> Verdict:
    """Place the mean distances beside those of the references, and among the study's."""
    nearest, hull = isolation["mean_nearest"], isolation["mean_hull"]
    if nearest["data"] < CLOSE_BELOW:
        label, words, place = "close", "close together", "low"
    elif nearest["data"] <= FAR_ABOVE:
        label, words, place = "moderate", "moderately far apart", "in the middle"
    else:
        label, words, place = "far", "far apart", "high"
    text = (
        f"The rows are {words}. Among {isolation['rows']:,}, a row is on average "
        f"{nearest['data']:.2f} RMS radii from the nearest other (matched Gaussian "
        f"{nearest['gaussian']:.2f}, sphere {nearest['sphere']:.2f}), and {hull['data']:.2f} from "
        f"the hull of the others ({hull['gaussian']:.2f}, {hull['sphere']:.2f}). In beoskit's "
        f"study, at 400 and 1,000 rows, data like this ranked {place} for memorising label noise."
    )
    doubt = _repeats(isolation)
    return Verdict(label, f"{text} But {doubt}" if doubt else text)


def on_order(files: list[dict[str, Any]]) -> list[str]:
    """Rank tables of one size, and say where that order is in doubt."""
    nearest = [file["isolation"]["mean_nearest"]["data"] for file in files]
    hull = [file["isolation"]["mean_hull"]["data"] for file in files]
    order = sorted(range(len(files)), key=lambda place: -nearest[place])
    ranking = ", ".join(f"{files[place]['file']} ({nearest[place]:.2f})" for place in order)
    findings = [
        f"From the most isolated rows to the least, at {files[0]['isolation']['rows']:,} rows "
        f"each: {ranking}. Those are mean distances to the nearest row, in RMS radii. In beoskit's "
        "study, the more isolated of two data sets nearly always had more label noise memorised, "
        f"if they differed by {TOO_CLOSE_TO_CALL} or more."
    ]
    for first, second in itertools.pairwise(order):
        pair = f"{files[first]['file']} and {files[second]['file']}"
        if nearest[first] - nearest[second] < TOO_CLOSE_TO_CALL:
            findings.append(f"{pair} are too close to call.")
        elif hull[first] < hull[second]:
            findings.append(f"The distance to the hull puts {pair} the other way round.")
    return findings + [
        f"In {file['file']}, {doubt}" for file in files if (doubt := _repeats(file["isolation"]))
    ]


def _repeats(isolation: dict[str, Any]) -> str | None:
    if isolation["repeated_share"] < _NOTABLE_REPEATS:
        return None
    return (
        f"{isolation['repeated_share']:.0%} of the rows have a copy, and so count as 0. "
        "If copies share their labels, remove them and measure again."
    )
