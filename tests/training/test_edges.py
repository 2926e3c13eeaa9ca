"""Each optimizer's edge, against the real class on a quadratic."""

import functools
import math

import numpy as np
import pytest
import torch
from torch import nn, optim

import beoskit as bk
from support.problems import normal

ZERO = torch.zeros(1, 1, dtype=torch.float64)
ROTATION = torch.linalg.qr(normal(3, 3, seed=0))[0]
CURVATURE = ROTATION @ torch.diag(torch.tensor([1.0, 0.4, 0.1]).double()) @ ROTATION.T
X, Y = normal(24, 3, seed=0), normal(24, 2, seed=1)


class Quadratic(nn.Module):
    """Its output is the loss ½ θᵀHθ, for two parameters that make up θ."""

    def __init__(self, scale):
        super().__init__()
        self.first, self.rest = map(nn.Parameter, normal(3, seed=2).split([1, 2]))
        self.hessian = scale * CURVATURE

    def forward(self, _):
        theta = torch.cat([self.first, self.rest])
        return (theta @ self.hessian @ theta / 2).view(1, 1)


def own_output(outputs, _):
    return outputs.sum()


def step(model, optimizer, sam_radius=None):
    def slopes():
        return torch.autograd.grad(model(ZERO).sum(), list(model.parameters()))

    gradients, before = slopes(), [part.detach().clone() for part in model.parameters()]
    if sam_radius:
        for part, gradient in zip(model.parameters(), gradients, strict=True):
            part.data += sam_radius * gradient / torch.cat(gradients).norm()
        gradients = slopes()
    for part, gradient, value in zip(model.parameters(), gradients, before, strict=True):
        part.data, part.grad = value, gradient
    optimizer.step()


def last_row(model, optimizer, **options):
    options |= {"loss": own_output, "optimizer": optimizer, "tol": 1e-10}
    return bk.SharpnessMonitor(model, ZERO, ZERO, **options).history.iloc[-1]


def grouped(kind, first, rest):
    def make(parameters, lr):
        groups = zip(parameters, [first, rest], strict=True)
        return kind([{"params": [part], **own} for part, own in groups], lr=lr)

    return make


# With a memory this long, and the state below, the adaptive rules' preconditioners stand still.
STILL = 1 - 1e-14
ADAM = {"betas": (0.8, STILL), "eps": 0.5}
RULES = {
    "GD": optim.SGD,
    "decay": functools.partial(optim.SGD, weight_decay=2),
    "heavy ball": functools.partial(optim.SGD, momentum=0.7),
    "dampened": functools.partial(optim.SGD, momentum=0.7, dampening=0.4, weight_decay=2),
    "dampening alone": functools.partial(optim.SGD, dampening=0.4),
    "Nesterov": functools.partial(optim.SGD, momentum=0.7, nesterov=True, weight_decay=2),
    "SGD in groups": grouped(optim.SGD, {"lr": 0.3, "weight_decay": 2}, {"momentum": 0.6}),
    "RMSprop": functools.partial(optim.RMSprop, alpha=STILL, eps=0.5),
    "RMSprop with all": functools.partial(
        optim.RMSprop, alpha=STILL, eps=0.5, momentum=0.5, centered=True, weight_decay=3
    ),
    "Adam": functools.partial(optim.Adam, **ADAM),
    "Adam with decay": functools.partial(optim.Adam, weight_decay=50, amsgrad=True, **ADAM),
    "AdamW": functools.partial(optim.AdamW, weight_decay=4, **ADAM),
    "AdamW in groups": grouped(
        optim.AdamW, ADAM | {"lr": 0.02, "weight_decay": 9}, ADAM | {"betas": (0.3, STILL)}
    ),
}


def settled(make, scale):
    model = Quadratic(scale)
    optimizer = make(list(model.parameters()), lr=0.1)
    if not isinstance(optimizer, optim.SGD):
        model.first.data *= 1e-12
        model.rest.data *= 1e-12
        step(model, optimizer)
        for part, squares in zip(model.parameters(), ([4.0], [0.5, 9.0]), strict=True):
            state = optimizer.state[part]
            state["step"].fill_(1e17)
            for name in state.keys() & {"square_avg", "exp_avg_sq", "max_exp_avg_sq"}:
                state[name].copy_(torch.tensor(squares))
    return model, optimizer


@pytest.mark.parametrize("make", RULES.values(), ids=RULES)
def test_a_ratio_of_one_is_where_the_optimizer_starts_to_diverge(make):
    def growth(wanted):
        scale = 10.0
        for _ in range(9):  # decay makes the ratio not quite proportional to the scale
            ratio = last_row(*settled(make, scale)).edge_ratio
            if abs(ratio - wanted) < 1e-3:
                break
            scale *= wanted / ratio
        model, optimizer = settled(make, scale)
        assert ratio == pytest.approx(wanted, abs=1e-3)
        losses = []
        while len(losses) < 300 and max(losses, default=0) < 1e6 * max(losses[:20], default=1):
            step(model, optimizer)
            losses.append(model(ZERO).item())
        return max(losses[-10:]) / max(losses[:20])

    assert growth(0.98) < 1e-2
    assert growth(1.02) > 1e2


def test_adam_s_limit_and_its_first_steps():
    model = Quadratic(1)
    adam = optim.Adam(model.parameters(), lr=0.01)
    schedule = optim.lr_scheduler.ExponentialLR(adam, 0.5)
    monitor = bk.SharpnessMonitor(model, ZERO, ZERO, loss=own_output, optimizer=adam, every=1)
    for _ in range(2):
        step(model, adam)
        schedule.step()
        monitor.step()
    history = monitor.history
    assert history.threshold.tolist() == pytest.approx([3800, 7600, 15200])
    assert math.isnan(history.edge_ratio[0])
    divisor = (1 - 0.9**2) * bk.adaptive_preconditioner(model, adam)
    top = torch.linalg.eigvals(CURVATURE / divisor[:, None]).real.max().item()
    assert history.preconditioned_sharpness[2] == pytest.approx(top)
    assert history.edge_ratio[2] == pytest.approx(top / 15200)
    assert (history.sharpness[2], history.loss[2]) == pytest.approx((1, model(ZERO).item()))


@pytest.mark.parametrize("rule", ["GD", "decay", "Adam"])
def test_sam_s_edge_depends_on_the_gradient(rule):
    """SAM settles into an oscillation along the top eigenvector, at just the size of ratio 1."""
    scale, radius = (300.0 if rule == "Adam" else 12.0), 1e-6
    model, optimizer = settled(RULES[rule], scale)
    model.hessian = torch.diag(torch.tensor([scale, 0, 0]).double())
    model.rest.data.zero_()
    for _ in range(400):
        step(model, optimizer, radius)
    assert last_row(model, optimizer, sam_radius=radius).edge_ratio == pytest.approx(1, abs=1e-3)
    size = model.first.item()
    for share in (1.02, 0.98):
        model.first.data.fill_(share * size)
        is_inside = last_row(model, optimizer, sam_radius=radius).edge_ratio < 1
        assert is_inside == (share > 1)
        if rule != "Adam":  # whose momentum has not been scaled
            step(model, optimizer, radius)
            assert is_inside == (abs(model.first.item()) < abs(share * size))


def test_sam_s_threshold():
    model = Quadratic(5)
    row = last_row(model, optim.SGD(model.parameters(), lr=0.1), sam_radius=0.3)
    norm = (5 * CURVATURE @ normal(3, seed=2)).norm().item()
    limit = norm / 0.6 * (math.sqrt(1 + 8 * 0.3 / (0.1 * norm)) - 1)
    assert (row.threshold, row.edge_ratio) == pytest.approx((limit, 5 / limit))


def test_settings_without_an_edge():
    model = Quadratic(1)
    still = last_row(model, optim.SGD(model.parameters(), lr=0))
    assert (still.threshold, still.edge_ratio) == (math.inf, 0)
    assert "edge_ratio" not in last_row(model, None)
    assert "edge_ratio" not in last_row(model, optim.SGD(model.parameters(), 0.1, 1))
    with pytest.warns(bk.BeoskitWarning, match="maximize"):
        assert "edge_ratio" not in last_row(model, optim.SGD(model.parameters(), maximize=True))
    for optimizer in (None, optim.Adagrad(model.parameters())):
        with pytest.raises(bk.InputError, match="that SAM is built on"):
            last_row(model, optimizer, sam_radius=0.1)


def tanh_network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)).double()


def loss_of(model, x, y):
    names, shapes = zip(
        *((name, part.shape) for name, part in model.named_parameters()), strict=True
    )

    def loss(theta):
        parts = theta.split([shape.numel() for shape in shapes])
        named = {n: p.view(s) for n, p, s in zip(names, parts, shapes, strict=True)}
        return (torch.func.functional_call(model, named, x).view_as(y) - y).square().mean() / 2

    return loss, nn.utils.parameters_to_vector(model.parameters()).detach()


class TestBatchSharpness:
    @staticmethod
    def quotient(model, x, y, inverse=1):
        loss, theta = loss_of(model, x, y)
        gradient = torch.autograd.functional.jacobian(loss, theta)
        product = torch.autograd.functional.vhp(loss, theta, inverse * gradient)[1]
        return (product @ (inverse * gradient) / (gradient @ (inverse * gradient))).item()

    @pytest.mark.parametrize("is_two_layer", [False, True])
    def test_it_is_the_mean_over_all_batches(self, is_two_layer):
        model = (
            bk.TwoLayerReLU.random(3, 5, dtype=X.dtype, seed=0) if is_two_layer else tanh_network()
        )
        x, y = X[:5], Y[:5, 0] if is_two_layer else Y[:5]
        pairs = torch.combinations(torch.arange(5))
        every = np.array([self.quotient(model, x[pair], y[pair]) for pair in pairs])
        found = bk.batch_sharpness(model, x, y, batch_size=2, batches=200)
        assert found.standard_error == pytest.approx(every.std() / 200**0.5, rel=0.2)
        assert float(found) == pytest.approx(every.mean(), abs=3 * found.standard_error)
        whole = bk.batch_sharpness(model, x, y, batch_size=99, batches=2)
        assert whole.value == pytest.approx(self.quotient(model, x, y))

    def test_each_batch_has_its_own_statistics(self):
        model = nn.Sequential(nn.BatchNorm1d(3, track_running_stats=False), tanh_network()).double()
        found = bk.batch_sharpness(model, X[:4], Y[:4], batch_size=3, batches=60)
        every = [self.quotient(model, X[r], Y[r]) for r in torch.combinations(torch.arange(4), 3)]
        assert found.value == pytest.approx(np.mean(every), abs=3 * found.standard_error)

    def test_the_monitor_preconditions_it(self):
        model, x, y = tanh_network(), X[:1].expand(9, 3), Y[:1].expand(9, 2)
        rmsprop = optim.RMSprop(model.parameters(), lr=0.01)
        (model(X) - Y).square().mean().backward()
        rmsprop.step()
        options = {"loss": "half_mse", "optimizer": rmsprop, "train_batch_size": 4}
        row = bk.SharpnessMonitor(model, x, y, **options).history.iloc[0]
        expected = self.quotient(model, x, y, 1 / bk.adaptive_preconditioner(model, rmsprop))
        assert (row.batch_sharpness, row.edge_ratio) == pytest.approx((expected, expected / 200))
        assert row.batch_sharpness_error == pytest.approx(0, abs=1e-9)

    def test_a_zero_gradient(self):
        with pytest.raises(bk.InputError, match="zero on every batch"):
            bk.batch_sharpness(nn.Linear(3, 2, False), 0 * X, Y, batch_size=4, batches=2)


class TestCriticalSharpness:
    @pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
    def test_on_a_quadratic(self, scale):
        model, gradient = Quadratic(scale), scale * CURVATURE @ normal(3, seed=2)
        for direction in (None, gradient * torch.tensor([1, 2, 3]) / scale):
            found = bk.critical_sharpness(model, ZERO, ZERO, loss=own_output, direction=direction)
            d = gradient if direction is None else direction
            expected = (d @ model.hessian @ d / (gradient @ d)).item()
            assert found.value == pytest.approx(expected, rel=1e-6, abs=0)

    @pytest.mark.parametrize("is_two_layer", [False, True])
    def test_it_finds_the_first_rise(self, is_two_layer):
        model = (
            bk.TwoLayerReLU.random(3, 5, dtype=X.dtype, seed=0) if is_two_layer else tanh_network()
        )
        y = Y[:, 0] if is_two_layer else Y
        step = 2 / bk.critical_sharpness(model, X, y, batch_size=7, tol=1e-6).value
        loss, theta = loss_of(model, X, y)
        line = torch.autograd.functional.jacobian(loss, theta) * step
        rises = [loss(theta - c * line) > loss(theta) for c in (0.1, 0.5, 0.9, 0.9999, 1.0001)]
        assert rises == [False] * 4 + [True]

    def test_lines_without_a_crossing(self):
        def along(model, direction):
            return bk.critical_sharpness(model, ZERO, ZERO, loss=own_output, direction=direction)

        assert along(Quadratic(1), -normal(3, seed=2)).value == math.inf
        assert along(Quadratic(-1), None).value == 0
        for model, direction in [(Quadratic(0), None), (Quadratic(1), [0, 0, 0])]:
            with pytest.raises(bk.InputError, match="is zero"):
                along(model, direction)

    @pytest.mark.parametrize("statistic", ["auto", "critical"])
    def test_the_monitor_follows_any_optimizer_s_last_update(self, statistic):
        model = Quadratic(30)
        adagrad = optim.Adagrad(model.parameters(), lr=0.5)
        options = {"loss": own_output, "optimizer": adagrad, "statistic": statistic, "every": 3}
        monitor = bk.SharpnessMonitor(model, ZERO, ZERO, **options)
        for _ in range(3):
            before = torch.cat(list(model.parameters())).detach()
            step(model, adagrad)
            returned = monitor.step()
        update, row = before - torch.cat(list(model.parameters())), monitor.history.iloc[-1]
        ratio = (update @ CURVATURE @ update / (2 * before @ CURVATURE @ update)).item()
        assert "edge_ratio" not in row
        assert row.get("critical_sharpness") == (
            None if statistic == "auto" else pytest.approx(4 * ratio)
        )
        assert returned == pytest.approx(30 if statistic == "auto" else 4 * ratio)

    @pytest.mark.parametrize("options", [{}, {"optimizer": optim.SGD}])
    def test_a_warmup_does_not_change_it(self, options):
        line = nn.Linear(1, 1, bias=False).double()
        options = options | {"sharpness_every": 1, "statistic": "critical", "warmup": 5}
        history = bk.train(line, [[10**0.5]], [9.0], lr=0.05, steps=6, **options).history
        assert history.critical_sharpness[1:].tolist() == pytest.approx([10] * 6)

    @pytest.mark.parametrize("is_scheduled_first", [False, True])
    def test_nor_does_a_schedule(self, is_scheduled_first):
        model = Quadratic(1)
        model.hessian = 10 * torch.eye(3).double()
        sgd = optim.SGD(model.parameters(), lr=0.05)
        schedule = optim.lr_scheduler.ExponentialLR(sgd, 0.5)
        options = {"loss": own_output, "optimizer": sgd, "statistic": "critical", "every": 1}
        monitor = bk.SharpnessMonitor(model, ZERO, ZERO, **options)
        for _ in range(3):
            step(model, sgd)
            for stepped in (schedule, monitor) if is_scheduled_first else (monitor, schedule):
                stepped.step()
        assert monitor.history.critical_sharpness[1:].tolist() == pytest.approx([10] * 3)

    def test_it_needs_no_second_derivative(self):
        model, bags = nn.EmbeddingBag(5, 2), torch.arange(48).view(24, 2) % 5
        with pytest.raises(bk.InputError):
            bk.sharpness(model, bags, Y)
        options = {"lr": 0.5, "steps": 1, "sharpness_every": 1, "statistic": "critical"}
        found = bk.train(model, bags, Y, **options).history.critical_sharpness[1]
        assert found == pytest.approx(bk.critical_sharpness(model, bags, Y).value, rel=1e-2)

    def test_on_the_kernels_it_changes_no_step(self):
        network, options = (
            bk.TwoLayerReLU.random(3, 5, dtype=X.dtype, seed=0),
            {"lr": 0.5, "steps": 4},
        )
        run = bk.train(network, X, Y[:, 0], sharpness_every=9, statistic="critical", **options)
        assert run.history.loss.equals(bk.train(network, X, Y[:, 0], **options).history.loss)
        before = bk.train(network, X, Y[:, 0], lr=0.5, steps=3).network
        expected = bk.critical_sharpness(before, X, Y[:, 0]).value
        assert run.history.critical_sharpness[4] == pytest.approx(expected, rel=2e-3)
