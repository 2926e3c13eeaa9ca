"""Draws the report of a stored result."""

from dataclasses import dataclass
from pathlib import Path

from beoskit._base.errors import InputError
from beoskit.experiments.results import SUMMARY, Results
from beoskit.report.geometry_page import geometry_page
from beoskit.report.page import REPORT
from beoskit.report.paper_page import paper_page
from beoskit.report.run_page import run_page
from beoskit.report.style import house_style
from beoskit.report.sweep_page import sweep_page

_PAGES = {"geometry": geometry_page, "reproduce": paper_page, "run": run_page, "sweep": sweep_page}


@dataclass(frozen=True)
class Outcome:
    """What a command tells the user."""

    report: Path
    findings: list[str]
    warnings: list[str]
    failure: str | None = None
    """Why the command should exit with an error, although it wrote a report."""


def report(folder: Path) -> Outcome:
    """Write report.html and the figures from the files in `folder`."""
    with house_style():
        try:
            results = Results.read(folder)
            page = _PAGES[results.command](results)
        except (KeyError, AttributeError) as error:
            raise InputError(f"{folder / SUMMARY} or a table is damaged: {error!r}.") from None
        page.write(folder)
    return Outcome(folder / REPORT, page.findings, page.warnings)
