"""Which backend serves a device, and the check on a card's first use."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import beoskit as bk
from beoskit._kernels import _cpu, backends, cards, plain, trial
from beoskit.workflows.info import check_installation
from emulator import faults, pretend_gpu
from support.accuracy import assert_accurate_products, assert_accurate_stats
from support.problems import four_spikes, random_problem

BLACKWELL = "nvcc 13.0.88 for 80-real 90-real 100-real 120"


@pytest.fixture(autouse=True)
def unset(monkeypatch):
    monkeypatch.delenv("BEOSKIT_BACKEND", raising=False)


@pytest.fixture
def new_card(gpu, monkeypatch):
    """A card with the CUDA kernels behind it, which has not been used yet."""
    monkeypatch.setattr(backends, "_verdicts", {})
    monkeypatch.setattr(backends, "_warned", set())
    with backends.using_backend("auto"):
        yield gpu


@pytest.fixture
def card_without_kernels(monkeypatch):
    with pretend_gpu.install(None, monkeypatch):
        yield pretend_gpu.GPU


def assert_falls_back(card, cause):
    """One warning, then right answers in silence."""
    network, x, y = random_problem(21, 3, 9, dtype=torch.float32, device=card)
    with pytest.warns(bk.BeoskitWarning, match=f"torch backend on cuda:0: .*{cause}") as heard:
        hessian = bk.Hessian(network, x, y, backend="cuda")
    assert len(heard) == 1
    assert (hessian.backend, hessian.device) == ("torch", card)
    assert re.search(cause, hessian.backend_reason)
    assert backends.describe_backends()["cuda:0 backend"] == f"torch ({hessian.backend_reason})"
    assert_accurate_products(network, x, y)
    assert_accurate_stats(x, network.w, network.b)


def test_the_environment_forces_torch(monkeypatch):
    before = bk.Hessian(*four_spikes())
    monkeypatch.setenv("BEOSKIT_BACKEND", "Torch ")
    after = bk.Hessian(*four_spikes(), backend="cpu")
    assert (before.backend, after.backend) == ("cpu", "torch")
    assert after.backend_reason == "BEOSKIT_BACKEND=torch is set"
    assert backends.describe_backends()["cpu backend"] == "torch (BEOSKIT_BACKEND=torch is set)"
    monkeypatch.setattr(backends, "_cpu_kernels", None)
    assert bk.top_eigenpairs(after).values.item() == pytest.approx(1.75)


def test_a_hessian_keeps_the_backend_that_made_it():
    on_torch, compiled = (bk.Hessian(*four_spikes(), backend=name) for name in ("torch", "auto"))
    assert (on_torch.backend, compiled.backend) == ("torch", "cpu")
    found = on_torch @ torch.eye(17)
    with backends.using_backend("torch"):
        torch.testing.assert_close(compiled @ torch.eye(17), found)


@pytest.mark.parametrize("value", ["cuda", "numpy"])
def test_an_unknown_backend_is_refused(monkeypatch, value):
    monkeypatch.setenv("BEOSKIT_BACKEND", value)
    with pytest.raises(bk.InputError, match=f"BEOSKIT_BACKEND={value} .* choose from auto, torch"):
        bk.halfspace_weight([[1.0]], [[1.0]], 0)
    with pytest.raises(bk.InputError, match="BEOSKIT_BACKEND"):
        backends.resolve_device("cpu")


def test_a_sound_card_passes_and_nothing_is_disturbed(new_card, monkeypatch):
    runs, first_fault = [], trial.first_fault
    monkeypatch.setattr(
        trial, "first_fault", lambda *given: runs.append(given[-1]) or first_fault(*given)
    )

    def state():
        generators = [torch.get_rng_state(), torch.cuda.get_rng_state(new_card)]
        stream = torch.cuda.current_stream(new_card).cuda_stream
        return [each.tolist() for each in generators], str(np.random.get_state()), stream  # noqa: NPY002

    before = state()
    with torch.inference_mode(), torch.autocast("cpu"), torch.device("meta"):
        assert backends.choose_backend(new_card).name == "cuda"
    assert state() == before
    hessian = bk.Hessian(*four_spikes(device=new_card))
    assert (hessian.backend, runs) == ("cuda", [torch.float32, torch.float64])
    assert "passed their check" in hessian.backend_reason


@pytest.mark.parametrize(
    ("fault", "precision"),
    [*((fault, "float32") for fault in faults.FAULTS), ("project: a side", "float64")],
)
def test_a_planted_fault_is_found(new_card, monkeypatch, fault, precision):
    faults.plant(monkeypatch, fault, getattr(torch, precision))
    job = fault.split(":")[0]
    assert_falls_back(new_card, f"{job}[a-z ]* gave a wrong answer in {precision}")


def test_every_job_has_a_twin_in_torch_and_a_planted_fault():
    compiled, twins = (
        {name for name in dir(each.Kernels) if name[0] != "_"} for each in (_cpu, plain)
    )
    assert compiled == twins == {"packed_size", *(fault.split(":")[0] for fault in faults.FAULTS)}


def test_a_kernel_that_raises(new_card, monkeypatch):
    def refuse(*_):
        raise RuntimeError("CUDA error in beoskit: no kernel image is available\nMore advice.")

    monkeypatch.setitem(faults.FAULTS, "pack: no image", refuse)
    faults.plant(monkeypatch, "pack: no image", torch.float32)
    assert_falls_back(new_card, "raised RuntimeError: .* no kernel image is available")


def test_the_self_check_does_not_hide_behind_the_fallback(new_card, monkeypatch):
    monkeypatch.setattr(backends, "instruction_sets", lambda: ["portable"])
    faults.plant(monkeypatch, "transpose: a bit", torch.float32)
    lines = []
    with pytest.raises(bk.InputError, match=r"from cuda:0 float32\. "):
        lines.extend(check_installation())
    assert re.search("cuda:0 float32: +WRONG .*transpose gave a wrong answer", "\n".join(lines))
    assert re.search("torch on cuda:0 float32: +ok", "\n".join(lines))


def test_threads_share_one_trial_and_one_warning(card_without_kernels, monkeypatch):
    runs, together = [], threading.Barrier(4)

    def slow_trial(*_):
        runs.append(threading.Event().wait(0.05))
        return "it failed"

    def choose(_):
        together.wait()
        return backends.choose_backend(pretend_gpu.GPU).name

    monkeypatch.setattr(backends, "cuda_module", lambda: SimpleNamespace(compiler="any"))
    monkeypatch.setattr(backends, "trial_fault", slow_trial)
    with pytest.warns(bk.BeoskitWarning) as heard, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(choose, range(4))) == ["torch"] * 4
    assert (len(runs), len(heard)) == (1, 1)


def test_an_interrupted_trial_is_run_again(card_without_kernels, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(backends, "cuda_module", lambda: SimpleNamespace(compiler="any"))
    monkeypatch.setattr(backends, "kernels_for", lambda *_: nullcontext())
    monkeypatch.setattr(trial, "first_fault", interrupt)
    with pytest.raises(KeyboardInterrupt):
        backends.choose_backend(card_without_kernels)
    monkeypatch.setattr(trial, "first_fault", lambda *_: None)
    assert backends.choose_backend(card_without_kernels).name == "cuda"


def test_a_build_without_cuda_says_why(card_without_kernels, monkeypatch):
    monkeypatch.setattr(_cpu, "why_no_cuda", "no working nvcc was found")
    assert_falls_back(card_without_kernels, "no working nvcc was found.*BEOSKIT_CUDA=ON")
    assert backends.describe_backends()["CUDA"].startswith("not built (no working nvcc was found)")


def test_a_module_that_does_not_load(card_without_kernels, monkeypatch):
    def fail():
        raise ImportError("undefined symbol")

    monkeypatch.setattr(backends, "cuda_module", fail)
    assert_falls_back(card_without_kernels, "ImportError: undefined symbol")


def test_an_old_card(card_without_kernels, monkeypatch):
    monkeypatch.setattr(backends, "cuda_module", lambda: SimpleNamespace(compiler=BLACKWELL))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 5))
    assert_falls_back(card_without_kernels, "compute capability 7.5")
    assert not backends.can_run_cuda(card_without_kernels)


def test_rocm_is_served_in_silence(card_without_kernels, monkeypatch):
    monkeypatch.setattr(torch.version, "hip", "6.2")
    hessian = bk.Hessian(*four_spikes(device=card_without_kernels))
    assert (hessian.backend, hessian.backend_reason[-4:]) == ("torch", "ROCm")
    assert bk.top_eigenpairs(hessian).values.item() == pytest.approx(1.75)


@pytest.mark.parametrize(
    ("compiler", "capability", "driver", "cause"),
    [
        (BLACKWELL, (8, 9), (13, 0), None),
        (BLACKWELL, (10, 3), (13, 0), None),
        (BLACKWELL, (13, 0), (13, 1), None),
        (BLACKWELL, (11, 0), (13, 0), "capability 11.0, and the CUDA kernels were built by"),
        (BLACKWELL, (9, 0), (12, 8), "the driver has CUDA 12.8"),
        ("nvcc 12.6.85 for 80-real 90", (9, 0), (12, 2), None),
        ("nvcc 12.6.85 for 80-real 90", (12, 0), (12, 8), None),
        ("nvcc 12.9.41 for 80-real 90", (12, 0), (12, 8), "needs PTX compiled"),
        ("nvcc 12.9.41 for 80-virtual", (8, 0), (12, 8), "needs PTX compiled"),
        ("nvcc 12.9.41 for 86", (8, 0), (12, 9), "capability 8.0"),
        ("nvcc 12.9.41 for native", (9, 0), (12, 9), None),
    ],
)
def test_cards_and_drivers(monkeypatch, compiler, capability, driver, cause):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(cards, "driver_version", lambda: driver)
    found = cards.why_unfit(pretend_gpu.GPU, compiler)
    assert found is None if cause is None else cause in found


@pytest.mark.parametrize("name", ["meta", "mps:7", "cuda:99"])
def test_a_device_that_is_not_there(name):
    with pytest.raises(bk.InputError, match=f"no device {name}"):
        backends.resolve_device(name)
