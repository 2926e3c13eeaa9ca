"""Gradient flow and the central flow, beside gradient descent and their own conditions."""

import copy
import functools
import math

import numpy as np
import pytest
import torch
from matplotlib import pyplot
from torch import nn
from torch.nn import functional
from torch.nn.utils import parameters_to_vector
from torch.utils.data import DataLoader, TensorDataset

import beoskit as bk
from beoskit.flows import equations
from beoskit.flows.semidefinite import Triangle, minimise
from beoskit.labelled.batches import LabelledData
from beoskit.linalg.eigen import LeadingPairs
from beoskit.problems.choice import choose_problem
from beoskit.problems.labelled_objective import LabelledObjective
from support.problems import Apply, Diagonal, normal, random_problem

FLOWS = [bk.gradient_flow, bk.central_flow]
X, Y = normal(12, 3, seed=0), normal(12, seed=1)


def flat(model):
    return parameters_to_vector(model.parameters()).detach()


def mlp(*middle):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 4), *middle, nn.Linear(4, 1)).double()


def test_the_central_flow_follows_descent_where_gradient_flow_leaves_it():
    torch.manual_seed(7)
    x, lr = torch.randn(100, 4).double(), 0.15
    y = 3 * ((2 * x[:, 0]).sin() + x[:, 1] * x[:, 2])
    model = nn.Sequential(nn.Linear(4, 12), nn.Tanh(), nn.Linear(12, 1, bias=False)).double()
    nn.init.normal_(model[0].weight, std=4**-0.5)
    nn.init.normal_(model[2].weight, std=12**-0.5)
    before, model = (bk.train(model, x, y, lr=lr, steps=steps).network for steps in (156, 157))
    assert bk.sharpness(before, x, y) < 2 / lr <= bk.sharpness(model, x, y)

    central = bk.central_flow(model, x, y, lr=lr, steps=100, compare=True)
    gradient = bk.gradient_flow(model, x, y, lr=lr, steps=100)
    history, distance = central.history, central.history.distance.iloc[-1]
    assert flat(gradient.network).dist(flat(central.network)) - distance > 50 * distance
    assert history.predicted_loss.mean() == pytest.approx(history.gd_loss.mean(), rel=0.01)
    assert history.loss.mean() != pytest.approx(history.gd_loss.mean(), rel=0.01)
    assert history.variance.mean() == pytest.approx(history.gd_variance.mean(), rel=0.1)
    assert np.allclose(lr * history.sharpness[1:], 2, rtol=1e-4)
    assert lr * bk.sharpness(central.network, x, y).value == pytest.approx(2, rel=1e-4)
    assert (history.loss.diff()[1:] < 0).all()
    assert (history["rank"] == 1).all()


def test_gradient_flow_fits_a_chebyshev_polynomial_as_published():
    x = torch.linspace(-1, 1, 20)[:, None]
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(1, 100), nn.Tanh(), nn.Linear(100, 1, bias=False))
    nn.init.xavier_normal_(model[0].weight, gain=1.9)
    nn.init.xavier_normal_(model[2].weight)
    nn.init.zeros_(model[0].bias)
    history = bk.gradient_flow(model, x, 4 * x**3 - 3 * x, lr=50.6 / 11, steps=11).history
    assert history.sharpness[[0, 11]].tolist() == pytest.approx([4.03, 5.04], abs=0.005)
    assert history.loss[11] == pytest.approx(0.05, rel=0.005)


def assert_optimal(covariance, slack, tolerance):
    """Both are semidefinite, and each is zero where the other is not."""
    assert np.linalg.eigvalsh(covariance)[0] >= -1e-12 * np.linalg.norm(covariance)
    assert np.linalg.eigvalsh(slack)[0] > -tolerance
    assert np.linalg.norm(covariance @ slack) <= tolerance * np.linalg.norm(covariance)


def test_two_eigenvalues_at_the_edge_meet_the_optimality_conditions():
    x, lr = 2**0.5 * torch.eye(2).double(), 0.6
    y = x * torch.tensor([2, 1.5])
    model = nn.Sequential(nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False)).double()
    model[0].weight.data = 1.3 * torch.eye(2) + normal(2, 2, seed=0) / 20
    model[1].weight.data.zero_()
    flow = bk.central_flow(model, x, y, lr=lr, steps=8, loss="half_sse")
    assert flow.history["rank"].unique().tolist() == [0, 1, 2]

    def loss(theta):
        return (x @ theta[:4].view(2, 2).T @ theta[4:].view(2, 2).T - y).square().sum() / 4

    theta, hessian = flat(flow.network), torch.func.jacrev(torch.func.grad(loss))
    values, vectors = (part[..., [-1, -2]] for part in torch.linalg.eigh(hessian(theta)))
    assert (lr * values).tolist() == pytest.approx([2, 2], rel=1e-3)
    gradient = torch.func.grad(loss)(theta)
    thirds = torch.func.jacrev(lambda theta: vectors.T @ hessian(theta) @ vectors)(theta)
    upper = thirds[*torch.triu_indices(2, 2)]
    covariance, pull = equations.oscillation(values.numpy(), upper, gradient, lr)
    assert np.trace(covariance) == pytest.approx(flow.history.variance[8], rel=1e-3)
    torch.testing.assert_close(pull, torch.tensordot(torch.tensor(covariance), thirds) / 2)
    slack = torch.diag(2 / lr - values) + thirds @ (gradient + pull) * lr / 4
    assert_optimal(covariance, slack.numpy(), 1e-9)


@pytest.mark.parametrize(("size", "rank"), [(1, 0), (1, 1), (2, 1), (3, 3), (5, 0), (5, 2)])
@pytest.mark.parametrize(("parameters", "scale"), [(40, 1e-9), (40, 1e9), (4, 1)])
def test_the_solver_finds_a_planted_minimum(size, rank, parameters, scale):
    triangle, basis = Triangle(size), np.linalg.qr(normal(size, size, seed=1).numpy())[0]
    thirds = normal(len(triangle.rows), parameters, seed=2).numpy()
    planted, slack = (triangle.pack(part @ part.T) for part in np.hsplit(basis, [rank]))
    quadratic = scale * thirds @ thirds.T
    linear = scale * slack - quadratic @ planted
    found = minimise(linear, quadratic, triangle)
    assert_optimal(*map(triangle.unpack, (found, linear + quadratic @ found)), 1e-5 * scale)
    assert np.allclose(found @ thirds, planted @ thirds, atol=1e-5)


def test_every_eigenvalue_above_the_level_is_found_and_none_stays_hidden():
    values, pairs = torch.linspace(0.5, 0, 60).double(), LeadingPairs(0, floor=1)
    values[:5] = 2
    assert pairs.follow(Diagonal(values))[0].tolist() == pytest.approx([2] * 5, rel=1e-4)
    values[:5], values[-1] = torch.linspace(0.9, 0.6, 5), 3
    for _ in range(40):
        found, _ = pairs.follow(Diagonal(values))
    assert found.tolist() == pytest.approx([3], rel=1e-4)


def test_below_the_edge_both_flows_solve_the_same_equation():
    model, x, y = nn.Linear(3, 1, bias=False).double(), X, X @ torch.ones(3).double()
    model.weight.data.zero_()
    exact = 1 - torch.linalg.matrix_exp(-0.2 * X.T @ X / 12).sum(1)
    for flow, tolerance in zip(FLOWS, [1e-6, 5e-3], strict=True):
        found = flow(model, x, y, lr=0.05, steps=4, compare=True)
        assert flat(found.network).dist(exact) < tolerance
        assert found.history.predicted_loss.equals(found.history.loss)
        descent = bk.train(model, x, y, lr=0.05, steps=4).history
        assert np.allclose(found.history.gd_loss, descent.loss)


@pytest.mark.parametrize("flow", FLOWS)
def test_any_model_and_data_and_nothing_of_the_user_s_changes(flow):
    model = mlp(*[nn.Tanh(), nn.Linear(4, 4)] * 2, nn.LayerNorm(4)).float()
    model[0].bias.requires_grad_(False)
    x, y, before, state = X.float(), Y.float(), copy.deepcopy(model), torch.get_rng_state()
    options = {"steps": 1, "penalty": lambda _: model[0].weight.square().sum()}
    options["lr"] = 2.02 / bk.sharpness(model, x, y, penalty=options["penalty"]).value
    whole = flow(model, x, y, **options)
    with torch.inference_mode(), torch.autocast("cpu"):
        in_parts = flow(model, DataLoader(TensorDataset(x, y), 7), **options)
    torch.testing.assert_close(flat(in_parts.network), flat(whole.network))
    assert torch.equal(flat(model), flat(before))
    assert torch.equal(torch.get_rng_state(), state)

    network = in_parts.network
    assert network[2] is network[4]
    assert torch.equal(network[0].bias, model[0].bias)
    assert [p.requires_grad for p in network.parameters()][:3] == [True, False, True]
    value = half_mse(network(x), y) + network[0].weight.square().sum()
    assert value.item() == pytest.approx(whole.history.loss[1], rel=1e-5)
    value.backward()


@functools.cache
def relu_flow(device, loss):
    network, x, y = random_problem(30, 3, 5, device=device)
    lr = 4 / bk.sharpness(network, x, y).value
    return bk.central_flow(network.to_sequential(), x, y, lr=lr, steps=1, loss=loss)


def half_mse(outputs, y):
    return (outputs[:, 0] - y).square().mean() / 2


@pytest.mark.filterwarnings("ignore:The model or its loss has kinks", "ignore:.*well above")
def test_the_kernels_give_autograd_s_flow(device):
    found, expected = relu_flow.__wrapped__(device, "half_mse"), relu_flow("cpu", half_mse)
    assert found.history["rank"][0] == 1
    assert flat(found.network).device == device
    torch.testing.assert_close(flat(found.network).cpu(), flat(expected.network))


@pytest.mark.parametrize(
    ("model", "options", "name"),
    [
        (mlp(nn.ReLU()), {}, "relu"),
        (mlp(nn.LeakyReLU(inplace=True)), {}, "leaky_relu"),
        (mlp(nn.MaxPool1d(3, 1, 1)), {}, "max_pool1d"),
        (mlp(Apply(lambda _, x: x * (x > 0))), {}, "gt"),
        (mlp(nn.Tanh()), {"penalty": lambda model: model[0].bias.abs().sum()}, "abs"),
        (mlp(nn.Tanh()), {"loss": lambda o, y: functional.l1_loss(o[:, 0], y)}, "l1_loss"),
        (mlp(nn.GELU(), Apply(lambda _, x: x * X[:, :1].relu())), {"loss": "logistic"}, None),
    ],
)
def test_kinks_are_named(model, options, name):
    options = {"loss": "mse", "penalty": None} | options
    data = LabelledData(X, (Y > 0).double(), None)
    assert choose_problem(LabelledObjective(model, data, **options)).kinks() == {name} - {None}


@pytest.mark.parametrize("flow", FLOWS)
def test_kinks_are_warned_of(flow):
    with pytest.warns(bk.BeoskitWarning, match=r"kinks \(relu\)") as caught:
        flow(mlp(nn.ReLU()), X, Y, lr=0.1, steps=0)
    assert caught[0].filename == __file__


def test_a_start_far_above_the_edge_is_warned_of():
    model = mlp(nn.Tanh())
    with pytest.warns(bk.BeoskitWarning, match="well above 2/lr"):
        bk.central_flow(model, X, Y, lr=3 / bk.sharpness(model, X, Y).value, steps=0)


def test_what_diverges_says_so():
    linear = nn.Linear(3, 1)
    with pytest.raises(bk.InputError, match="No oscillation can bring the sharpness down"):
        bk.central_flow(linear, X, Y, lr=9, steps=3)
    with pytest.warns(bk.BeoskitWarning, match="Gradient descent diverged at step 1"):
        flow = bk.gradient_flow(
            linear, X, Y, lr=9, steps=1, compare=True, loss=lambda o, _: fenced(o - 2)
        )
    assert (flow.status, flow.history.distance.count()) == ("completed", 1)
    with pytest.warns(bk.BeoskitWarning, match="The flow diverged after step"):
        flow = bk.central_flow(linear, X, Y, lr=1, steps=50, loss=lambda o, _: -o.exp().mean())
    assert flow.status == "diverged"
    assert flat(flow.network).isfinite().all()


def test_work_that_is_too_large_is_refused_and_the_steps_before_it_are_kept(monkeypatch):
    with pytest.raises(bk.InputError, match="Runge-Kutta"):
        bk.gradient_flow(nn.Linear(3, 1), X, Y, lr=1e9, steps=1)
    model, y = mlp(), 99 * X[:, 0]
    monkeypatch.setattr(equations, "_MOST_RUNGE_KUTTA_STEPS", 2 * bk.sharpness(model, X, y).value)
    with pytest.warns(bk.BeoskitWarning, match="stopped after step"):
        flow = bk.gradient_flow(model, X, y, lr=1, steps=9)
    assert (flow.status, len(flow.history)) == ("stopped", 1)


def fenced(errors):
    """Return a squared error that is NaN beyond 5."""
    return (errors.square() / 2 + 0 * (25 - errors.square()).sqrt()).mean()


@pytest.mark.parametrize("flow", FLOWS)
def test_ctrl_c_returns_the_steps_so_far(flow, capsys):
    model = mlp(nn.Tanh())
    expected = flow(model, X, Y, lr=0.1, steps=1)
    reached = expected.history.loss[1] - 1e-9

    def loss(outputs, y):
        value = half_mse(outputs, y)
        if len(y) == len(Y) and value.item() < reached:
            raise KeyboardInterrupt
        return value

    found = flow(model, X, Y, lr=0.1, steps=99, loss=loss, progress="Flowing")
    assert found.status == "stopped"
    assert found.history.step.tolist() in ([0], [0, 1])
    last = [model, expected.network][len(found.history) - 1]
    torch.testing.assert_close(flat(found.network), flat(last))
    assert "Flowing" in capsys.readouterr().err


@pytest.mark.parametrize(
    "bad", [{"lr": 0}, {"lr": math.nan}, {"steps": -1}, {"steps": 2.5}, {"steps": 10**15}]
)
def test_bad_settings_are_named(bad):
    with pytest.raises(bk.InputError, match=next(iter(bad))):
        bk.central_flow(nn.Linear(3, 1), X, Y, **{"lr": 0.1, "steps": 1} | bad)


def test_flows_share_both_panels_with_descent():
    model = mlp(nn.Tanh())
    gradient, central = (flow(model, X, Y, lr=0.1, steps=1, compare=True) for flow in FLOWS)
    loss, sharpness = gradient.plot(central.plot(), label="$mine$").figure.axes
    assert loss.get_legend_handles_labels()[1] == ["GD", "central flow", r"\$mine\$"]
    for ax, columns in [(loss, ["gd_loss", "predicted_loss"]), (sharpness, ["gd_sharpness"])]:
        for line, column in zip(ax.lines, columns, strict=False):
            assert np.array_equal(line.get_ydata(), central.history[column])
    assert len(sharpness.lines) == 6
    with pytest.raises(bk.InputError, match="column"):
        central.plot(loss, column="rank")
    pyplot.close(loss.figure)
