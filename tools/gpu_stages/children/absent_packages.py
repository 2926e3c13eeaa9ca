"""A pytest plugin that skips what fails for want of a package that the GPU's tests can spare."""

import re
from collections.abc import Generator
from typing import TypeVar

import pytest

from gpu_stages.children import SPARED

Report = TypeVar("Report", pytest.CollectReport, pytest.TestReport)


def _excused(report: Report, purpose: str) -> Report:
    pattern = f"ModuleNotFoundError: No module named '({'|'.join(SPARED)})'"
    if report.failed and (absent := re.search(pattern, report.longreprtext)):
        reason = f"{report.nodeid} needs {absent[1]} to {purpose}"
        report.outcome, report.longrepr = "skipped", (report.fspath, 1, reason)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report() -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    """Skip a module that imports one."""
    return _excused((yield), "load")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport() -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Skip a test that imports one as it runs, as newer versions of typer do pydantic."""
    return _excused((yield), "run")
