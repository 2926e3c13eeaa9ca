import math

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given

import beoskit as bk
from support.problems import normal, random_problem, seeds


@pytest.mark.parametrize("offset", [None, 1])
def test_lemma_23_projection_keeps_the_function_on_the_subspace(device, offset):
    network = random_problem(1, 5, 9, device=device).network
    basis = normal(2, 5, seed=7, device=device)
    centre = offset and normal(5, seed=8, device=device)
    x = normal(30, 2, seed=9, device=device) @ basis + (0 if centre is None else centre)
    projected = bk.project_network(network, torch.cat([basis, basis[:1] * 3]), centre=centre)
    torch.testing.assert_close(projected(x), network(x))
    assert torch.linalg.matrix_rank(projected.w.detach()) == 2
    assert bk.weighted_path_norm(projected, x) == pytest.approx(bk.weighted_path_norm(network, x))


@given(seed=seeds)
def test_lemma_25_holds_in_the_unit_ball(seed):
    x, labels = bk.BallMixture.random(
        4, m=2, components=3, weights=[1, 2, 6], seed=0
    ).sample_with_labels(90, seed=seed)
    u = bk.Sphere(4).sample(40, seed=seed)
    found = bk.local_weights(x, labels, u, torch.linspace(-1, 1, 9)[None])
    assert (found.g >= found.floor).all()
    assert (found.floor > 0).any()
    torch.testing.assert_close(found.local[-1, :, 4], bk.halfspace_weight(x[labels == 2], u, 0))


def test_lemma_25_can_fail_outside_it(device):
    x = torch.tensor([[1, 50], [-1, 50], [1e-3, -50], [-1e-3, -50]], device=device)
    found = bk.local_weights(x, [0, 0, 1, 1], [[1.0, 0]], 0)
    assert found.floor.item() == pytest.approx(0.25 * 0.25 * math.sqrt(2502) / math.sqrt(2))
    assert found.g < found.floor


def test_theorem_22_the_deviation_falls_as_the_root_of_n():
    law, sizes = bk.Ball(4), [100, 1000, 10_000, 100_000]
    means = [
        np.mean(
            [
                bk.weight_deviation(law.sample(n, seed=seed), law, directions=50).value
                for seed in range(4)
            ]
        )
        for n in sizes
    ]
    assert np.polyfit(np.log(sizes), np.log(means), 1)[0] == pytest.approx(-0.5, abs=0.07)


def test_the_deviation_says_where_it_is(device):
    law = bk.Sphere(3)
    x = law.sample(30, seed=0).to(device)
    worst = bk.weight_deviation(x, law, directions=9)
    plane = worst.direction, worst.threshold
    assert abs(
        bk.halfspace_weight(x, *plane) - law.halfspace_weight(*plane)
    ).item() == pytest.approx(worst.value, rel=1e-4)


def test_the_gap_of_a_known_function(device):
    """The network is zero, and the teacher 2x on the first line and zero on the second."""
    law = bk.BallMixture([[[1, 0]], [[0, 1]]], weights=[1, 3])
    network, x = bk.TwoLayerReLU([[1.0, 1.0]], [0], [0]).to(device), [[0.5, 0], [0, 0.5]]
    gap = bk.generalization_gap(
        network, x, [1, 0], law, lambda x: 2 * x[:, 0], noise=0.5, labels=[0, 1], samples=4000
    )
    assert gap.standard_error == pytest.approx(math.sqrt((4 / 5 - 1 / 9) / 4000), rel=0.1)
    assert gap.risk == pytest.approx(1 / 3 + 0.25, abs=3 * gap.standard_error)
    assert (gap.empirical_risk, gap.value) == (0.5, abs(gap.risk - 0.5))
    assert gap.components.gap.tolist() == pytest.approx([4 / 3 + 0.25 - 1, 0.25], abs=0.1)


def test_fresh_samples_are_not_the_training_sample():
    law, teacher = bk.Sphere(30), bk.LinearTeacher.random(30, seed=0)
    x = law.sample(200, seed=0)
    flat = bk.flat_interpolant(x, teacher(x))
    gap = bk.generalization_gap(flat, x, teacher(x), law, teacher, noise=0, samples=200)
    assert gap.empirical_risk < 1e-8 < 0.3 < gap.value == pytest.approx(gap.components.gap[0])


def test_table_1():
    settings = [("path_norm", 3), ("ball", 1), ("ball", 3), ("mixture", 2), ("sphere", 9)]
    assert [bk.gap_exponent(*each) for each in settings] == [1 / 3, 0.4, 0.1, 0.125, 0]


def test_theorem_27():
    expected = 5.5 ** (1 / 8) * 16 * 64 ** (-1 / 6) + 2 * math.sqrt(math.log(160) / 128)
    assert bk.mixture_bound_shape(64, m=1, components=2, lr=0.5) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("sharpness", "slack", "step"),
    [
        ([1, 2, 3, 4], 0, 0),
        ([1, 6, np.nan, 5], 0, 30),
        ([6, 1, 1, 5.1], 0, None),
        ([6, 1, 1, 5.1], 0.03, 10),
    ],
)
def test_definition_1(sharpness, slack, step):
    history = pd.DataFrame({"step": [0, 10, 20, 30], "sharpness": sharpness})
    assert bk.below_edge_from(history, 5, slack=slack) == step
    assert bk.below_edge_from(history.assign(loss=[1, 1, 1, np.inf]), 5, slack=slack) is None
