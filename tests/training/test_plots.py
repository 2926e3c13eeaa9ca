import functools
import io

import matplotlib as mpl
import pytest
import torch
from matplotlib import pyplot
from matplotlib.figure import Figure

import beoskit as bk
from support.problems import random_problem

CASE = random_problem(20, 3, 5)


@functools.cache
def run(**options):
    return bk.train(*CASE, lr=0.01, steps=6, **{"sharpness_every": 3} | options)


def labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_labelled_runs_share_the_edge_ratio():
    ax, runs = Figure().subplots(), [run(), run(optimizer=torch.optim.Adam)]
    runs[0].plot(ax, label=r"$\oops$")
    runs[1].plot(ax, label="_Adam")
    bk.SharpnessMonitor(*CASE, loss="mse", optimizer=torch.optim.SGD(CASE[0].parameters())).plot(
        ax, label="loop"
    )
    ax.figure.savefig(io.BytesIO(), format="svg")
    assert (labels(ax), ax.get_ylabel()) == ([r"\$\oops\$", " _Adam", "loop"], "Edge ratio")
    first, edge, second, _ = ax.lines
    assert list(edge.get_ydata()) == [1, 1]
    for line, each in zip((first, second), runs, strict=True):
        assert list(line.get_ydata()) == each.history.edge_ratio.dropna().tolist()


@pytest.mark.parametrize(
    ("options", "column", "threshold"),
    [
        ({}, "sharpness", 200),
        ({"optimizer": torch.optim.Adam}, "preconditioned_sharpness", 3800),
        ({"batch_size": 5}, "batch_sharpness", 200),
        ({"optimizer": torch.optim.Adagrad, "statistic": "critical"}, "critical_sharpness", 200),
    ],
)
def test_alone_a_run_shows_its_own_statistic_and_threshold(options, column, threshold):
    values, limit = run(**options).plot(Figure().subplots()).lines
    assert list(values.get_ydata()) == run(**options).history[column].dropna().tolist()
    assert [*limit.get_ydata(), run(**options).threshold] == pytest.approx(
        [threshold] * (len(values.get_ydata()) + 1)
    )


def test_other_columns():
    ax = run(sharpness_every=None).plot(Figure().subplots())
    assert (ax.get_ylabel(), ax.get_yscale()) == ("Loss", "log")
    with pytest.raises(bk.InputError, match="column must be one of 'loss'"):
        run().plot(column="sharp")


def test_a_pdf_has_no_type_3_fonts_and_the_user_s_settings_stay():
    def fonts(figure):
        figure.savefig(pdf := io.BytesIO(), format="pdf")
        pyplot.close(figure)
        return {kind for kind in (b"Type3", b"CIDFontType2") if kind in pdf.getvalue()}

    mpl.use("agg")
    before = dict(mpl.rcParams)
    assert fonts(run().plot().figure) == {b"CIDFontType2"}
    with bk.plot_style():
        assert fonts(run().plot(pyplot.subplots()[1]).figure) == {b"CIDFontType2"}
    assert dict(mpl.rcParams) == before
