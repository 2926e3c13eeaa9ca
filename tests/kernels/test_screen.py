"""Descent on the CPU keeps a screen from step to step, and no result depends on it."""

import signal

import pytest
import torch

from beoskit._base.memory import Limit
from beoskit._kernels import _cpu, ops, screen
from beoskit._kernels.interface import DescentJob, StepRule
from beoskit.two_layer.weights import Weights
from support import reference
from support.problems import normal, random_problem


def new_objective(x, y):
    return DescentJob(ops.pack(x), y, (True,) * 4, 1.0, StepRule(clip=1.0))


def descend(objective, theta, *calls, lr=0.3):
    theta = theta.clone()
    rates = [torch.full((steps,), lr, dtype=torch.float64) for steps in calls]
    records = [ops.descend(objective, theta, 0 * theta, part) for part in rates]
    return theta, torch.cat(records)


def without_screen(x, y, theta, steps, **options):
    records = []
    for _ in range(steps):
        objective = new_objective(x, y)
        theta, record = descend(objective, theta, 1, **options)
        assert objective.screen.memory is None
        records.append(record)
    return theta, torch.cat(records)


def assert_same_bits(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


@pytest.mark.parametrize("lr", [0.01, 1])
@pytest.mark.parametrize("data", ["generic", "a far row", "ties"])
def test_the_screen_changes_no_bit(instruction_set, dtype, data, lr):
    network, x, y = random_problem(600, 17, 270, dtype=dtype)
    theta = Weights.of(network).theta
    if data == "a far row":
        x[7] *= 30
    if data == "ties":
        x, theta = (4 * x).round(), theta.round() / 8
    objective = new_objective(x, y)
    found = descend(objective, theta, 9, 1, 1, 14, lr=lr)
    assert objective.screen.memory.any()
    assert_same_bits(found, without_screen(x, y, theta, 25, lr=lr))


@pytest.mark.parametrize(("dim", "width"), [(16, 2100), (270, 530)], ids=["groups", "strips"])
def test_outputs_that_are_summed_in_parts(instruction_set, set_threads, dim, width):
    network, x, y = random_problem(300, dim, width, bias=0.7, dtype=torch.float32)
    theta = Weights.of(network).theta
    set_threads(1)
    expected = without_screen(x, y, theta, 4)
    loss = reference.half_mse(reference.flat(network), network, x, y)
    assert expected[1][0, 0].item() == pytest.approx(loss.item(), rel=1e-5)
    set_threads(3)
    assert_same_bits(descend(new_objective(x, y), theta, 4), expected)


@pytest.mark.parametrize("width", [140, 133])
def test_a_screen_left_by_another_network(instruction_set, width):
    network, x, y = random_problem(260, 21, 140, dtype=torch.float32)
    objective = new_objective(x, y)
    descend(objective, Weights.of(network).theta, 5)
    theta = normal(23 * width + 1, seed=9, dtype=torch.float32)
    assert_same_bits(descend(objective, theta, 3), without_screen(x, y, theta, 3))


def test_a_screen_left_by_an_interrupted_call(set_threads):
    """Such large steps spend most of their time renewing the screen."""
    set_threads(1)
    network, x, y = random_problem(600, 64, 270, bias=2, dtype=torch.float32)
    objective, theta = new_objective(x, y), Weights.of(network).theta
    rates = 5 * normal(100_000, seed=0).sign()
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        for _ in range(4):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
            with pytest.raises(KeyboardInterrupt):
                ops.descend(objective, theta, 0 * theta, rates)
            assert_same_bits(descend(objective, theta, 1), without_screen(x, y, theta, 1))
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def test_descent_does_without_a_screen_that_does_not_fit(instruction_set, monkeypatch):
    network, x, y = random_problem(260, 21, 140)
    theta, roomy, cramped = Weights.of(network).theta, new_objective(x, y), new_objective(x, y)
    expected = descend(roomy, theta, 5)
    limit = Limit(15 * roomy.screen.memory.nbytes, "the test allows")
    monkeypatch.setattr(screen, "memory_limit", lambda: limit)
    assert_same_bits(descend(cramped, theta, 5), expected)
    assert cramped.screen.memory is None


def test_the_screen_takes_about_a_byte_for_each_pair():
    assert 1 < _cpu.screen_size(2048, 50, 1024) / (2048 * 1024) < 1.1
    assert _cpu.screen_size(2048, 5, 1024) == 0


def test_a_screen_of_another_size_is_refused(instruction_set):
    network, x, y = random_problem(260, 21, 140)
    objective, theta = new_objective(x, y), Weights.of(network).theta
    descend(objective, theta, 3)
    objective.screen.memory = objective.screen.memory[:-1]
    with pytest.raises(ValueError, match="screen has the wrong shape"):
        descend(objective, theta, 1)


def test_descent_finds_the_sides_of_the_definition(device, dtype):
    """With residuals of one, the gradient of each bias counts the points that its neuron has."""
    x, w = normal(256, 21, seed=0, dtype=dtype), normal(130, 21, seed=1, dtype=dtype)
    b = (x[:130] * w).sum(1)
    theta = torch.cat([w.flatten(), b, torch.full_like(b, 2.0**-80), b.new_ones(1)]).to(device)
    points, rule = ops.pack(x.to(device)), StepRule(momentum=1e-30)
    objective = DescentJob(points, theta.new_zeros(256), (True,) * 4, 1.0, rule)
    expected = (reference.side_values(x, w, b) > 0).sum(1)
    for steps in (1, 3):
        gradient, rates = 0 * theta, theta.new_zeros(steps, dtype=torch.float64)
        ops.descend(objective, theta, gradient, rates)
        counts = -(2.0**88) * gradient[130 * 21 : 130 * 22]
        assert torch.equal(counts.cpu().long(), expected)


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
@pytest.mark.parametrize("name", ["w", "v"])
def test_a_weight_that_is_not_finite_shows_in_the_loss(instruction_set, name, value):
    network, x, y = random_problem(260, 21, 140, bias=1.5)
    network.b.data[3] = 1e9
    getattr(network, name).data[3] = value
    theta = torch.cat([part.detach().flatten() for part in network.parameters()])
    _, records = descend(new_objective(x, y), theta, 3)
    assert not records[0, 0].isfinite()
