"""Wherever there is a seed, it may be a generator."""

import inspect
from operator import attrgetter

import numpy as np
import pytest
import torch
from torch import nn

import beoskit as bk
from support.problems import random_problem

NET, X, Y = random_problem(30, 3, 5)
LAW, TEACHER = bk.Ball(3), bk.LinearTeacher.random(3, seed=0)
GENERATORS = {
    "torch": lambda: torch.Generator().manual_seed(1),
    "numpy": lambda: np.random.default_rng(1),
    "legacy": lambda: np.random.RandomState(1),
}
HESSIAN = bk.Hessian(NET, X, Y)
SMOOTH = NET.to_sequential()
SMOOTH[1] = nn.Tanh()


def first_sharpness(flow, seed):
    return flow(SMOOTH, X, Y, lr=0.01, steps=0, seed=seed).history.sharpness[0]


DRAWS = {
    "Distribution.sample": lambda seed: LAW.sample(4, seed=seed),
    "Distribution.sample_with_labels": lambda seed: LAW.sample_with_labels(4, seed=seed)[0],
    "BallMixture.random": lambda seed: bk.BallMixture.random(3, m=1, components=2, seed=seed).bases,
    "LinearTeacher.random": lambda seed: bk.LinearTeacher.random(3, seed=seed)(X),
    "QuadraticTeacher.random": lambda seed: bk.QuadraticTeacher.random(3, seed=seed)(X),
    "ReLUTeacher.random": lambda seed: bk.ReLUTeacher.random(3, seed=seed)(X),
    "TwoLayerReLU.random": lambda seed: bk.TwoLayerReLU.random(3, 2, seed=seed)(X),
    "add_noise": lambda seed: bk.add_noise(Y, seed=seed),
    "estimate_trace": lambda seed: bk.estimate_trace(HESSIAN, seed=seed).value,
    "spectral_density": lambda seed: bk.spectral_density(HESSIAN, steps=3, seed=seed).nodes,
    "top_eigenpairs": lambda seed: bk.top_eigenpairs(HESSIAN, tol=0.1, seed=seed).vectors,
    "sharpness": lambda seed: bk.sharpness(NET, X, Y, tol=0.1, seed=seed).vector,
    "halfspace_depth": lambda seed: bk.halfspace_depth(X[:1] / 9, X, seed=seed).direction,
    "scan_halfspaces": lambda seed: bk.scan_halfspaces(X, 0, directions=3, seed=seed).g.mean,
    "weight_deviation": lambda seed: bk.weight_deviation(X, LAW, directions=3, seed=seed).value,
    "generalization_gap": lambda seed: (
        bk.generalization_gap(NET, X, Y, LAW, TEACHER, noise=1, samples=9, seed=seed).value
    ),
    "worst_stable": lambda seed: bk.worst_stable(X, Y, lr=1, seed=seed)(X),
    "memorisation": lambda seed: (
        bk.memorisation(X[:3] / 9, lr=0.1, draws=2, steps=20, seed=seed).descent
    ),
    "norm_sharpness": lambda seed: (
        bk.norm_sharpness(SMOOTH, X, 9 * Y, norm="spectral", starts=9, seed=seed).direction
    ),
    "batch_sharpness": lambda seed: (
        bk.batch_sharpness(NET, X, Y, batch_size=3, batches=2, seed=seed).value
    ),
    "gradient_flow": lambda seed: first_sharpness(bk.gradient_flow, seed),
    "central_flow": lambda seed: first_sharpness(bk.central_flow, seed),
    "train": lambda seed: bk.train(
        NET, X, Y, lr=0.1, steps=0, sharpness_every=1, sharpness_tol=0.1, seed=seed
    ).history.sharpness[0],
    "SharpnessMonitor.__init__": lambda seed: bk.SharpnessMonitor(
        NET, X, Y, loss="mse", tol=0.1, seed=seed
    ).history.sharpness[0],
}


@pytest.mark.parametrize("kind", GENERATORS)
@pytest.mark.parametrize("name", DRAWS)
def test_a_generator_is_advanced_and_its_draws_repeat(name, kind):
    def two_draws():
        rng = GENERATORS[kind]()
        return [torch.as_tensor(DRAWS[name](rng)).tolist() for _ in range(2)]

    state = torch.get_rng_state()
    first, second = two_draws()
    assert first != second
    assert two_draws() == [first, second]
    assert torch.equal(torch.get_rng_state(), state)


def test_those_are_all_the_seeds():
    public = [getattr(bk, name) for name in bk.__all__ if "sweep" not in name.lower()]
    methods = [member for kind in public for _, member in inspect.getmembers(kind, callable)]
    functions = [f for f in public + methods if inspect.isfunction(f) or inspect.ismethod(f)]
    seeded = {f.__qualname__ for f in functions if "seed" in inspect.signature(f).parameters}
    assert seeded == set(DRAWS)


UNSEEDED = [name for name in DRAWS if name.endswith(("sample", "labels", "random", "noise"))]


@pytest.mark.parametrize("name", UNSEEDED)
def test_data_and_weights_come_from_torch_s_global_generator(name):
    def two_draws():
        torch.manual_seed(3)
        return [DRAWS[name](None).tolist() for _ in range(2)]

    first, second = two_draws()
    assert first != second
    assert two_draws() == [first, second]
    assert inspect.signature(attrgetter(name)(bk)).parameters["seed"].default is None


def test_two_samples_share_no_row():
    x, directions = bk.Sphere(50).sample(200), bk.Sphere(50).sample(300)
    assert (x @ directions.T).max() < 0.9


@pytest.mark.parametrize("seed", [0, 1])
def test_a_measurement_s_directions_are_not_a_sample_with_its_seed(seed):
    x = bk.Sphere(50).sample(200, seed=seed)
    assert bk.scan_halfspaces(x, 0.9, directions=200, seed=seed).g.mean.item() == 0
