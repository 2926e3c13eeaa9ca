"""The report of `beoskit run`."""

from typing import Any

from beoskit._base.losses import loss_scale
from beoskit.experiments.results import Results
from beoskit.experiments.table_errors import phase_means
from beoskit.report import training_figures as figures
from beoskit.report.geometry_page import geometry_findings, geometry_sections
from beoskit.report.page import Page, Picture, Section
from beoskit.report.sections import certificate_section, settings_table


def run_page(results: Results) -> Page:
    """Show one run on a user's table."""
    summary = results.summary
    sections = [Section("Data", _data_paragraphs(summary)), _training_section(results)]
    if summary["status"] != "diverged":
        sections += [_neuron_section(results), certificate_section({"Trained network": summary})]
    findings = [verdict["text"] for verdict in summary["verdicts"].values()]
    if summary["geometry"]:
        findings += geometry_findings(summary["geometry"])
        sections += geometry_sections(results)
    return Page(
        f"Predicting {summary['target']} in {summary['file']}",
        findings,
        summary["warnings"],
        [*sections, Section("Settings", table=settings_table(summary["settings"]))],
    )


def _data_paragraphs(summary: dict[str, Any]) -> list[str]:
    size = (
        f"{summary['rows']:,} rows and {summary['features']:,} features, with "
        f"{summary['heldout_rows']:,} rows held out at random."
    )
    scaling = (
        "Using the training rows alone, the features were standardised, and scaled so that what a "
        "neuron sees has an RMS norm of 1. "
        + (
            "The target is 1 for a row's class and 0 for the others. "
            if len(summary.get("classes") or ()) > 2
            else "The target was standardised too. "
        )
        + "Every number on this page is in those units. network.safetensors holds the transform; "
        "--no-standardize turns it off."
        if summary["settings"]["standardize"]
        else "The numbers were used as they are in the file, without standardising."
    )
    return [" ".join([size, *summary["notes"]]), scaling]


def _training_section(results: Results) -> Section:
    summary, history = results.summary, results.tables["history"]
    loss, classes = summary["settings"]["loss"], len(summary.get("classes") or ())
    to_mse = 2 / loss_scale(loss) / (classes if classes > 2 and loss == "half_sse" else 1)
    curves = {"Training rows": to_mse * phase_means(history, "loss")}
    if "heldout_mse" in history and history.heldout_mse.notna().any():
        curves["Held-out rows"] = phase_means(history, "heldout_mse")
    pictures = [
        Picture(
            "losses",
            figures.error_figure(curves, summary.get("best_step")),
            "At the edge of stability the network swings between two states from step to step. "
            "Each MSE, here and above, is a mean over both.",
        ),
        Picture(
            "sharpness",
            figures.sharpness_figure({"Sharpness": history}, summary["threshold"]),
            "The largest eigenvalue of the Hessian. Above the threshold, the descent is unstable.",
        ),
    ]
    return Section("Training", pictures=pictures)


def _neuron_section(results: Results) -> Section:
    neurons = {"": results.tables["neurons"]}
    pictures = [
        Picture(
            "activations",
            figures.activation_figure(neurons),
            "The share of the training rows that each neuron fires on.",
        ),
        Picture(
            "weights",
            figures.size_figure(neurons),
            "Each neuron's size. Large neurons that rarely fire can hold single rows.",
        ),
    ]
    return Section("Neurons", pictures=pictures)
