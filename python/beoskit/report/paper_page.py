"""The report of `beoskit reproduce`."""

from typing import Any

from beoskit.experiments.results import Results
from beoskit.report import training_figures as figures
from beoskit.report.page import Page, Picture, Section
from beoskit.report.sections import WORST_STABLE, certificate_section, settings_table

_RUNS = {"Sphere": "sphere", "Mixture": "mixture"}
_COLUMNS = {
    "Sphere": "sphere",
    "Flat interpolant": "flat",
    "Sphere, worst stable": "sphere_worst",
    "Mixture": "mixture",
    "Mixture, worst stable": "mixture_worst",
}
_METHOD = [
    "Both runs share the initial network, the teacher xᵀAx and the label noise. The sphere's "
    "inputs are uniform on the unit sphere; the mixture's are uniform on random lines through the "
    "origin. Sharpness is that of the full batch, measured at an odd stride so that both phases of "
    "the period-2 oscillation are seen.",
    "The paper leaves the loss's scale, the initialisation and the teacher open. These runs use "
    "the mean squared error, nn.Linear's initialisation and standard normal entries in A.",
    "Two results depend on more than geometry. A spike in the loss during the first steps makes "
    "both networks sparse: compare a run with --warmup 200. And the mixture also resists "
    "overfitting far below the edge: compare --lr 0.05.",
]


def paper_page(results: Results) -> Page:
    """Set the paper's claims and figures beside the two runs."""
    summary = results.summary
    histories = {label: results.tables[f"{name}/history"] for label, name in _RUNS.items()}
    neurons = {label: results.tables[f"{name}/neurons"] for label, name in _RUNS.items()}
    claims = summary["claims"]
    failed = [claim for claim in claims if not claim["holds"]]
    findings = [
        f"{len(claims) - len(failed)} of the paper's {len(claims)} claims hold in this run.",
        *(f"Not confirmed: {claim['claim']} Measured: {claim['measured']}." for claim in failed),
    ]
    findings += [
        f"On the {name}, descent reaches a train MSE of {summary[name]['final_loss']:.2f}. A "
        f"network that is as stable can reach {summary[f'{name}_worst']['final_loss']:.2f}."
        for name in _RUNS.values()
        if claims and f"{name}_worst" in summary
    ]
    rows = [
        [claim["claim"], claim["test"], claim["measured"], "✓ yes" if claim["holds"] else "✗ no"]
        for claim in claims
    ]
    pictures = [
        Picture(
            "figure1_weights",
            figures.size_figure(neurons),
            "Figure 1. The size of each trained neuron against the share of the data it fires on.",
        ),
        Picture(
            "figure2_losses",
            figures.loss_figure(histories),
            "Figure 2. The error against the noisy labels and against the noiseless teacher, both "
            "on the training inputs. A network that fits the noise ends with a clean MSE near 1.",
        ),
        Picture(
            "figure3_activations",
            figures.activation_figure(neurons),
            "Figure 3. Activation rates after training.",
        ),
        Picture(
            "figure4_sharpness",
            figures.sharpness_figure(histories, summary["sphere"]["threshold"]),
            "Figure 4. The largest eigenvalue of the Hessian against the stability threshold 2/η.",
        ),
    ]
    return Page(
        "Sphere against mixture, at the edge of stability",
        findings if claims else ["A run diverged, so the paper's claims cannot be tested."],
        [],
        [
            Section(
                "The paper's claims",
                [
                    "From Liang, Cloninger, Parhi and Wang, “Data Geometry Determines "
                    "Generalization Below the Edge-of-Stability”. The tests are beoskit's."
                ],
                [["Claim", "Test", "Measured", "Holds"], *rows],
            ),
            Section("Figures", pictures=pictures),
            _certificates(summary),
            Section("Method", _METHOD, settings_table(summary["settings"])),
        ],
    )


def _certificates(summary: dict[str, Any]) -> Section:
    flat = summary["flat"]
    note = (
        "The flat interpolant (Theorem 4) fits the sphere's noisy labels with one neuron for each "
        f"point, and no training. By the theorem its sharpness is {flat['exact_sharpness']:.4f}. "
        "It has learnt nothing, so stability alone cannot make a network generalize on a sphere."
    )
    columns = {label: summary[name] for label, name in _COLUMNS.items() if name in summary}
    return certificate_section(columns, note, *[WORST_STABLE] * ("mixture_worst" in summary))
