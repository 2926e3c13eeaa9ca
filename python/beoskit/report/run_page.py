"""The report of `beoskit run`."""

from typing import Any

from beoskit.experiments.results import Results
from beoskit.report import training_figures as figures
from beoskit.report.geometry_page import geometry_sections, geometry_verdicts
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
        *of_distances, of_depth = geometry_verdicts(summary["geometry"])
        findings += of_distances
        sections += geometry_sections(results, [of_depth])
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
        "Using the training rows alone, each feature and the target were standardised, and the "
        "inputs then scaled to an RMS norm of 1. Every number on this page is in those units. "
        "network.safetensors holds the transform; --no-standardize turns it off."
        if summary["settings"]["standardize"]
        else "The numbers were used as they are in the file, without standardising."
    )
    return [" ".join([size, *summary["notes"]]), scaling]


def _training_section(results: Results) -> Section:
    summary, history = results.summary, results.tables["history"]
    label = "Train MSE" if summary["settings"]["loss"] == "mse" else "Train loss (half the MSE)"
    pictures = [
        Picture(
            "losses",
            figures.loss_figure({"": history}, label, "heldout_mse", "Held-out MSE"),
            "The error on the training rows, and on rows that the network never saw.",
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
