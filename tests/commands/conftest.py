import shlex
from types import SimpleNamespace

import pytest
from sklearn.datasets import load_diabetes, load_digits

from beoskit.cli.main import main


@pytest.fixture
def beoskit(tmp_path, monkeypatch, capsys):
    """Run a command line in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        status = main(shlex.split(line))
        printed = capsys.readouterr()
        return SimpleNamespace(status=status, out=printed.out, err=printed.err)

    return run


@pytest.fixture
def diabetes(tmp_path):
    frame = load_diabetes(as_frame=True, scaled=False).frame
    frame.to_csv(tmp_path / "diabetes.csv", index=False)
    return frame


@pytest.fixture
def digits(tmp_path):
    frame = load_digits(as_frame=True).frame
    frame.to_csv(tmp_path / "digits.csv", index=False)
    return frame


@pytest.fixture
def no_figures(monkeypatch):
    """Skip the rendering, which is most of a short command's time."""
    monkeypatch.setattr("beoskit.report.page._saved", lambda *_: b"")
