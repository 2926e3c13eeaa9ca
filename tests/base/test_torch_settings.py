"""Torch's own settings for a card, on the pretend one."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

import beoskit as bk
from beoskit._kernels.backends import using_backend
from emulator import pretend_gpu
from support.problems import normal

X, Y = normal(12, 3, seed=0), normal(12, seed=1)
SMOOTH = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1)).double()
NETWORK = bk.TwoLayerReLU.random(3, 4, dtype=X.dtype, seed=0)

SHORT = {"lr": 0.1, "steps": 2, "sharpness_every": 1}
CALLS = {
    "train": lambda net, _, x: bk.train(net, x, Y, **SHORT).history.sharpness,
    "minibatches": lambda _, mlp, x: bk.train(mlp, x, Y, batch_size=5, **SHORT).history.loss,
    "sharpness": lambda _, mlp, x: bk.sharpness(mlp, x, Y).value,
    "batch_sharpness": lambda _, mlp, x: bk.batch_sharpness(mlp, x, Y, batch_size=5).value,
    "certify": lambda net, _, x: bk.certify(net, x, Y, lr=0.1).sharpness,
    "hull_distance": lambda *given: bk.hull_distance(given[-1]).value.tolist(),
    "halfspace_depth": lambda *given: bk.halfspace_depth(X[:2], given[-1]).value.tolist(),
    "scan_halfspaces": lambda *given: bk.scan_halfspaces(
        given[-1], 0.1, directions=5
    ).g.mean.item(),
    "Sphere.halfspace_weight": lambda *given: (
        bk.Sphere(3).halfspace_weight(given[-1][:1], 0.1).item()
    ),
}


@pytest.fixture
def card(monkeypatch):
    """A card without compiled kernels."""
    with pretend_gpu.install(None, monkeypatch) as mode, using_backend("torch"):
        yield mode


@pytest.mark.parametrize("place", ["cpu", "cuda"])
@pytest.mark.parametrize("name", CALLS)
def test_a_default_device_changes_no_answer(card, name, place):
    def answer():
        models = (copy.deepcopy(model).to(place) for model in (NETWORK, SMOOTH))
        return np.array(np.float64(CALLS[name](*models, X.to(place))))

    expected = answer()
    card.is_default = True
    assert answer() == pytest.approx(expected)


def test_a_measurement_never_sets_the_card_s_generator_in_vain(card, monkeypatch):
    """Even the same state would make cuDNN draw a new seed for the dropout of an LSTM."""
    states = []
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda *given: states.append(given))
    bk.SharpnessMonitor(copy.deepcopy(SMOOTH).to("cuda"), X, Y, loss="mse", every=1).step()
    assert states == []
