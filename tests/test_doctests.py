import doctest
import importlib
import pkgutil
from pathlib import Path

import pytest

import beoskit

ROOT = Path(__file__).parent.parent
MODULES = [
    m.name for m in pkgutil.walk_packages(beoskit.__path__, "beoskit.") if "._" not in m.name
]
PAGES = [
    page
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    if "```python" in page.read_text()
]


def test_docstrings():
    results = [doctest.testmod(importlib.import_module(name)) for name in MODULES]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_in_the_manual_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    blocks = [part.split("```")[0] for part in page.read_text().split("```python")[1:]]
    names = {}
    exec("\n".join(blocks), names)
    assert names["bk"] is beoskit
