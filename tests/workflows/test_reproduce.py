import json
from pathlib import Path

import pandas as pd
import pytest

import beoskit as bk
from beoskit.experiments.paper import PaperSettings
from beoskit.workflows.reproduce import reproduce


@pytest.mark.large
@pytest.mark.slow
def test_the_paper_s_experiment(beoskit):
    """The figures come from a plain PyTorch run of the same recipe, with another seed."""
    done = beoskit("reproduce --out a --no-worst-case")
    summary = json.loads(Path("a/summary.json").read_text())
    sphere, mixture = (pd.read_csv(f"a/{name}/history.csv") for name in ("sphere", "mixture"))
    assert done.status == 0

    assert sphere.loss[2000] == pytest.approx(0.04, abs=0.03)
    assert sphere.loss[10_000] < 1e-8
    assert mixture.loss[[2000, 10_000]].tolist() == pytest.approx([0.97, 0.96], abs=0.15)
    assert summary["sphere"]["clean_mse"] == pytest.approx(1.01, abs=0.15)
    assert summary["mixture"]["clean_mse"] == pytest.approx(0.08, abs=0.03)
    assert sphere.sharpness[1000:].mean() == pytest.approx(5.01, abs=0.05)
    assert mixture.sharpness[1000:].mean() == pytest.approx(4.76, abs=0.15)
    assert summary["sphere"]["mean_activation_rate"] == pytest.approx(0.07, abs=0.02)
    assert summary["mixture"]["mean_activation_rate"] == pytest.approx(0.13, abs=0.04)

    flat = summary["flat"]
    assert flat["final_loss"] < 1e-9 < 1 < flat["fresh_mse"]
    assert flat["sharpness"] == pytest.approx(flat["exact_sharpness"], rel=1e-5)

    assert "Not confirmed: On the sphere, large weights" in done.out
    assert Path("a/report.html").read_text(encoding="utf-8").count("✗ no") >= 1
    assert len(list(Path("a/figures").glob("figure[1-4]_*.p*"))) == 8
    assert bk.load_network("a/mixture/network.safetensors").network.w.shape == (1024, 50)


def test_a_short_run_fails_the_claims_that_need_time(beoskit):
    assert (
        "Not confirmed: The sphere's noisy labels"
        in beoskit("reproduce --steps 3 --no-worst-case").out
    )


@pytest.mark.usefixtures("no_figures")
def test_the_worst_stable_networks_stand_beside_the_trained_ones(tmp_path):
    recipe = PaperSettings(dim=10, rows=80, width=64, lines=2, steps=300, warmup=50)
    outcome = reproduce(recipe, "cpu", out=tmp_path, overwrite=False, progress=False)
    summary = json.loads((tmp_path / "summary.json").read_text())
    sphere, mixture = summary["sphere_worst"], summary["mixture_worst"]
    assert all(each["below_edge"] and each["proved"] for each in (sphere, mixture))
    assert sphere["final_loss"] < 1e-6 < 0.1 < mixture["final_loss"]
    assert mixture["final_loss"] < summary["mixture"]["final_loss"]
    assert f"as stable can reach {mixture['final_loss']:.2f}" in outcome.findings[-1]
    assert "Mixture, worst stable" in (tmp_path / "report.html").read_text("utf-8")
    assert bk.load_network(tmp_path / "mixture_worst/network.safetensors").network.dim == 10
