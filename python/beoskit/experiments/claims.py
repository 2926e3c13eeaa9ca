"""What the paper says of its experiment, as tests of a run."""

from dataclasses import dataclass

import pandas as pd

from beoskit.experiments.results import Results

_EARLY_STEP = 2000
_SETTLED_STEP = 1000


@dataclass(frozen=True)
class Claim:
    """A claim of the paper. The paper gives it in words, so `test` is beoskit's reading."""

    claim: str
    test: str
    measured: str
    holds: bool


def check_claims(results: Results) -> list[Claim]:
    """Set each claim beside what was measured."""
    sphere, mixture = results.summary["sphere"], results.summary["mixture"]
    if "diverged" in (sphere["status"], mixture["status"]):
        return []
    history = results.tables["sphere/history"]
    step = min(_EARLY_STEP, len(history) - 1)
    early = float(history.loss[step])
    neurons = results.tables["sphere/neurons"]
    correlation = float(neurons["size"].corr(neurons.activation_rate, method="spearman"))
    return [
        Claim(
            "The sphere's noisy labels are fitted before step 2,000.",
            "Train MSE under 0.1 by then; the noise has variance 1",
            f"{early:.2g} at step {step:,}",
            early < 0.1,
        ),
        Claim(
            "The mixture resists overfitting.",
            "Final train MSE over 0.5 and clean MSE under 0.25",
            f"train {mixture['final_loss']:.2g}, clean {mixture['clean_mse']:.2g} "
            f"(sphere: {sphere['final_loss']:.2g} and {sphere['clean_mse']:.3g})",
            mixture["final_loss"] > 0.5 and mixture["clean_mse"] < 0.25,
        ),
        Claim(
            "On the sphere, large weights go with low activation rates.",
            "Rank correlation of |v|‖w‖ and rate under −0.1",
            f"{correlation:+.2f}",
            correlation < -0.1,
        ),
        Claim(
            "Most of the sphere's neurons fire on under 10% of the data.",
            "More than half do",
            f"{sphere['rare_share']:.0%} (mixture: {mixture['rare_share']:.0%})",
            sphere["rare_share"] > 0.5,
        ),
        Claim(
            "Many of the mixture's neurons fire on 10–40% of the data.",
            "More than a third do",
            f"{mixture['common_share']:.0%} (sphere: {sphere['common_share']:.0%})",
            mixture["common_share"] > 1 / 3,
        ),
        _oscillation("sphere", history, sphere["threshold"]),
        _oscillation("mixture", results.tables["mixture/history"], mixture["threshold"]),
    ]


def _oscillation(name: str, history: pd.DataFrame, threshold: float) -> Claim:
    first = min(_SETTLED_STEP, len(history) // 2)
    sharpness = history.sharpness[first:].dropna()
    mean, above = float(sharpness.mean()), float((sharpness > threshold).mean())
    return Claim(
        f"The {name}'s sharpness oscillates around 2/η = {threshold:g}.",
        f"From step {first:,}, its mean is within 2% of that, and it is seen on both sides",
        f"mean {mean:.2f}, above in {above:.0%} of measurements",
        abs(mean / threshold - 1) <= 0.02 and 0 < above < 1,
    )
