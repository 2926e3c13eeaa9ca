"""Runs `beoskit reproduce`, and writes its folder."""

from pathlib import Path

from beoskit.experiments.paper import PaperSettings, study_paper
from beoskit.workflows.folders import keeping_networks, output_folder
from beoskit.workflows.report import Outcome, draw_report

_OF_A_RUN = ("network.safetensors", "history.csv", "neurons.csv")
_FILES = [f"{law}/{file}" for law in ("sphere", "mixture") for file in _OF_A_RUN]
_FILES += [f"{name}/network.safetensors" for name in ("flat", "sphere_worst", "mixture_worst")]


def reproduce(
    settings: PaperSettings, device: str, *, out: Path | None, overwrite: bool, progress: bool
) -> Outcome:
    """Run the paper's experiment, and write the folder."""
    with (
        output_folder(out, "reproduce", reads=[], writes=_FILES, overwrite=overwrite) as folder,
        keeping_networks(folder) as keep,
    ):
        study_paper(settings, device, keep, progress=progress).write(folder)
        return draw_report(folder)
