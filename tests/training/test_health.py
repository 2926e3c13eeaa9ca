"""Runs that go wrong without diverging."""

import pytest
import torch

import beoskit as bk
from support.problems import normal

X = bk.Ball(10).sample(512, seed=0)
Y = bk.add_noise(bk.LinearTeacher.random(10, seed=0)(X) / 3, seed=0)


def kaiming(width=2048):
    w, v = normal(width, 10, seed=0) * (2 / 10) ** 0.5, normal(width, seed=1) * (2 / width) ** 0.5
    return bk.TwoLayerReLU(w, 0 * v, v, 0.0).float()


def test_a_dead_network():
    with pytest.warns(bk.BeoskitWarning, match="become a constant"):
        run = bk.train(kaiming(), X, Y, lr=0.9, steps=100)
    assert (run.status, run.collapsed) == ("completed", True)
    assert bk.activation_rates(run.network, X).max() == 0


def test_a_dead_network_that_fits_constant_labels():
    network = bk.TwoLayerReLU([[1.0]], [5.0], [1.0], 2.0)
    with pytest.warns(bk.BeoskitWarning, match="become a constant"):
        assert bk.train(network, [[0.0], [1.0]], [2.0, 2.0], lr=0.1, steps=1).collapsed


def test_a_neuron_on_one_row_is_a_life_only_if_that_row_matters(device):
    x = torch.arange(100.0, device=device)[:, None]
    network = bk.TwoLayerReLU(x[1:2], x[98], x[1], 0)
    assert not bk.train(network, x, x[:, 0] == 99, lr=1e-3, steps=1).collapsed
    with pytest.warns(bk.BeoskitWarning, match="nearly all training rows"):
        assert bk.train(network, x, x[:, 0] % 2, lr=1e-3, steps=1).collapsed


def test_the_same_for_any_optimizer():
    x = torch.arange(100.0)[:, None]
    network = bk.TwoLayerReLU([[1.0]], [-1.0], [1.0], 0.0)

    def train(y):
        """The penalty's one step moves the kink to 98, and nothing else."""
        return bk.train(
            network, x, y, lr=1, steps=1, penalty=lambda model: -99e9 * model.b.sum(),
            optimizer=lambda parameters, lr: torch.optim.SGD(parameters[1:2], 1e-9 * lr),
        )  # fmt: skip

    assert not train(x[:, 0] == 99).collapsed
    with pytest.warns(bk.BeoskitWarning, match="nearly all training rows"):
        assert train(x[:, 0] % 2).collapsed


@pytest.mark.parametrize(("lr", "clip"), [(2.1, 50), (2.1, 3), (10, 3)])
def test_a_blow_up_that_clipping_hides(lr, clip):
    with pytest.warns(bk.BeoskitWarning, match="blown up .* only clipping keeps it finite"):
        run = bk.train(bk.TwoLayerReLU.random(10, 64, seed=0), X, Y, lr=lr, steps=300, clip=clip)
    assert (run.status, run.collapsed) == ("completed", True)


def test_a_blow_up_that_has_not_overflowed_yet():
    with pytest.warns(bk.BeoskitWarning, match="blown up from"):
        assert bk.train(bk.TwoLayerReLU.random(10, 64, seed=0), X, Y, lr=10, steps=4).collapsed


@pytest.mark.parametrize(
    ("network", "options"),
    [
        (kaiming, {"lr": 0.9, "clip": 50}),
        (kaiming, {"lr": 0.01, "clip": 1e-3}),
        (lambda: bk.TwoLayerReLU.random(10, 64, seed=0), {"lr": 1.5, "clip": 3}),
    ],
    ids=["a spike that passes", "always clipped", "at the edge"],
)
def test_rough_runs_that_are_sound(network, options):
    assert not bk.train(network(), X, Y, steps=100, **options).collapsed


def test_held_out_rows_that_are_training_rows():
    def train(x, heldout):
        network = bk.TwoLayerReLU.random(10, 8, seed=0)
        bk.train(network, x, x[:, 0], lr=0.1, steps=1, heldout=(heldout, heldout[:, 1]))

    sphere, rng = bk.Sphere(10), torch.Generator().manual_seed(0)
    with pytest.warns(bk.BeoskitWarning, match="100 of the 100 held-out rows are also training"):
        train(sphere.sample(200, seed=0), sphere.sample(100, seed=0))
    with pytest.warns(bk.BeoskitWarning, match="1 of the 2 held-out rows"):
        train(torch.eye(10), torch.stack([-torch.eye(10)[3], -(0 - torch.eye(10)[3])]).double())
    train(sphere.sample(200, seed=rng), sphere.sample(100, seed=rng))


@pytest.mark.parametrize("options", [{}, {"optimizer": torch.optim.SGD}], ids=["kernels", "torch"])
def test_a_network_that_weight_decay_has_made_constant(options):
    network = bk.TwoLayerReLU.random(10, 64, seed=0)
    with pytest.warns(bk.BeoskitWarning, match="become a constant.* or weight_decay"):
        assert bk.train(network, X, Y + 1, lr=0.1, steps=200, weight_decay=1, **options).collapsed
    assert not bk.train(
        network, X, Y + 1, lr=0.1, steps=200, weight_decay=1e-3, **options
    ).collapsed
