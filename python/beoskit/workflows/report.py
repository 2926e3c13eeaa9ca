"""Draws the report of a stored result."""

from dataclasses import dataclass
from pathlib import Path

from beoskit._base.errors import InputError
from beoskit._base.plotting import plot_style
from beoskit.experiments.results import SUMMARY, Results
from beoskit.report.comparison_page import comparison_page
from beoskit.report.geometry_page import geometry_page
from beoskit.report.paper_page import paper_page
from beoskit.report.run_page import run_page
from beoskit.report.sweep_page import sweep_page
from beoskit.storage.ownership import REPORT
from beoskit.workflows.folders import sole_writer

_PAGES = {
    "comparison": comparison_page,
    "geometry": geometry_page,
    "reproduce": paper_page,
    "run": run_page,
    "sweep": sweep_page,
}
_WRONG_CONTENT = (LookupError, AttributeError, TypeError, ValueError, ArithmeticError)


@dataclass(frozen=True)
class Outcome:
    """What a command tells the user."""

    report: Path
    findings: list[str]
    warnings: list[str]
    failure: str | None = None
    """Why the command should exit with an error, although it wrote a report."""


def report(folder: Path) -> Outcome:
    """Draw again the report of a folder that a command wrote earlier."""
    if not (folder / SUMMARY).is_file():
        raise InputError(f"{folder} has no {SUMMARY}. Give the folder of a finished command.")
    with sole_writer(folder):
        try:
            return draw_report(folder)
        except InputError:
            raise
        except _WRONG_CONTENT as error:
            raise InputError(f"{folder / SUMMARY} or a table is damaged: {error!r}.") from None


def draw_report(folder: Path) -> Outcome:
    """Write report.html and the figures from the files in a folder that the caller holds."""
    with plot_style():
        results = Results.read(folder)
        page = _PAGES[results.command](results)
        taken = page.write(folder)
    kept = [f"{path} may be your own file, so it was left as it is." for path in taken]
    return Outcome(folder / REPORT, page.findings, page.warnings + kept)
