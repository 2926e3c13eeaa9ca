import doctest
import importlib
from pathlib import Path

import pytest
import torch

import beoskit
from support.paths import ROOT

PACKAGE = Path(beoskit.__file__).parent
SOURCES = sorted(path for path in PACKAGE.rglob("*.py") if ">>> " in path.read_text("utf-8"))
PAGES = [
    page
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    if "```python" in page.read_text()
]


def module_name(source):
    return ".".join(source.relative_to(PACKAGE.parent).with_suffix("").parts)


@pytest.mark.parametrize("source", SOURCES, ids=module_name)
def test_every_example_in_a_docstring_holds(source):
    results = doctest.testmod(importlib.import_module(module_name(source)))
    assert (results.failed, results.attempted) == (0, source.read_text("utf-8").count(">>> "))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_in_the_manual_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    blocks = [part.split("```")[0] for part in page.read_text().split("```python")[1:]]
    names = {}
    torch.manual_seed(0)
    exec("\n".join(blocks), names)
    assert names["bk"] is beoskit
