"""A loss that the user states, in every measurement."""

import itertools

import numpy as np
import pytest
import torch
from scipy.sparse.linalg import aslinearoperator
from torch import nn
from torch.nn.utils import parameters_to_vector
from torch.utils.checkpoint import checkpoint

import beoskit as bk
from beoskit._base import checks
from beoskit._base.memory import Limit
from support.any_model import X, Y, assert_is, mlp, mse, seeded, top, true_hessian
from support.problems import Apply

BATCHES = [(X[:2], Y[:2]), (X[2:7], Y[2:7]), (X[7:], Y[7:])]


def loss(model, batch):
    return mse(model(batch[0]), batch[1])


def whole(model, **options):
    return bk.Objective(model, BATCHES, loss=loss, weight=lambda batch: len(batch[1]), **options)


def test_it_is_the_weighted_mean():
    model = mlp()
    assert_is(bk.Hessian(whole(model)), true_hessian(model, lambda: mse(model(X), Y)))
    even = true_hessian(model, lambda: sum(loss(model, batch) for batch in BATCHES) / 3)
    assert_is(bk.Hessian(bk.Objective(model, iter(BATCHES), loss=loss)), even)


def test_a_batch_of_no_weight_is_never_run():
    model, batches = mlp(), [(X, Y), (X[:0], Y[:0]), (X.repeat(2, 1), None)]
    objective = bk.Objective(
        model, batches, loss=loss, weight=lambda b: torch.tensor(len(b[0]) == 12)
    )
    assert_is(bk.Hessian(objective), true_hessian(model, lambda: mse(model(X), Y)))


MEASUREMENTS = {
    "sharpness": lambda *given, **options: bk.sharpness(*given, **options).value,
    "its gradient": lambda *given, **options: torch.autograd.grad(
        bk.sharpness(*given, differentiable=True, tol=1e-9, **options).value,
        getattr(given[0], "model", given[0])[0].weight,
    ),
    "GaussNewton": lambda *given, **options: bk.GaussNewton(*given, **options) @ torch.eye(21),
    "critical": lambda *given, **options: bk.critical_sharpness(*given, **options).value,
    "monitor": lambda *given, **options: bk.SharpnessMonitor(*given, **options).history.to_numpy(),
    **{
        flow.__name__: lambda *given, flow=flow, **options: parameters_to_vector(
            flow(*given, lr=0.3, steps=2, **options).network.parameters()
        )
        for flow in (bk.gradient_flow, bk.central_flow)
    },
}


@pytest.mark.parametrize("measure", MEASUREMENTS.values(), ids=MEASUREMENTS)
def test_every_measurement_takes_one(measure):
    model = mlp()
    torch.testing.assert_close(measure(whole(model)), measure(model, X, Y, loss="mse"))


def test_batch_sharpness_is_over_its_own_batches():
    model = mlp()
    each = [
        bk.batch_sharpness(model, *b, loss="mse", batch_size=12, batches=2).value for b in BATCHES
    ]
    found = bk.batch_sharpness(whole(model))
    assert (found.value, found.batches) == (pytest.approx(np.mean(each)), 3)
    sgd = torch.optim.SGD(model.parameters(), lr=0.1)
    monitor = bk.SharpnessMonitor(whole(model), optimizer=sgd, train_batch_size=5)
    assert monitor.history.batch_sharpness[0] == pytest.approx(found.value)


def test_it_follows_the_model_but_not_the_data():
    model, x = mlp(), X.clone()
    objective = bk.Objective(model, [(x, Y)], loss=loss)
    bk.sharpness(objective)
    model[0].weight.data *= 2
    model[0].bias.requires_grad_(False)
    x += 1
    assert_is(bk.Hessian(objective), true_hessian(model, lambda: mse(model(X), Y)))


def test_a_loss_with_derivatives_of_its_own():
    """As for a network that solves a differential equation."""

    def residual(model, x):
        (slope,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
        return (
            (slope + torch.func.vmap(torch.func.grad(lambda row: model(row)[0]))(x)).square().mean()
        )

    model, x = mlp(), X.clone().requires_grad_()
    expected = true_hessian(model, lambda: residual(model, x))
    assert_is(bk.Hessian(bk.Objective(model, [x], loss=residual)), expected)


class TestParameters:
    @pytest.mark.parametrize(
        ("choice", "names"),
        [
            ("0", ["0.weight", "0.bias"]),
            ("*.weight", ["0.weight", "2.weight"]),
            (["2.b*", "0.weight", "0.w*"], ["0.weight", "2.bias"]),
        ],
    )
    def test_by_name(self, choice, names):
        model = mlp()
        expected = true_hessian(list(map(model.get_parameter, names)), lambda: mse(model(X), Y))
        assert_is(bk.Hessian(whole(model, parameters=choice)), expected)
        shares = bk.sharpness(whole(model, parameters=choice), tol=1e-9).by_parameter()
        parts = (
            torch.linalg.eigh(expected)
            .eigenvectors[:, -1]
            .split([model.get_parameter(name).numel() for name in names])
        )
        assert shares.to_dict() == pytest.approx(
            {name: part.square().sum().item() for name, part in zip(names, parts, strict=True)}
        )

    @pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
    def test_tensors_in_the_order_given_also_outside_the_model(self, dtype):
        def scaled(model, batch):
            return mse(gain * model(batch[0].to(gain.dtype)), batch[1])

        model = mlp().to(dtype).double()
        gain = torch.tensor([1.5], dtype=X.dtype, requires_grad=True)
        expected = true_hessian([gain, model[0].bias], lambda: scaled(model, (X, Y)))
        gain = gain.detach().to(dtype).requires_grad_()
        chosen = iter([gain, model.to(dtype)[0].bias])
        objective = bk.Objective(model, [(X, Y)], loss=scaled, parameters=chosen)
        assert_is(bk.Hessian(objective), expected, 1e-5)
        assert list(bk.sharpness(objective).by_parameter().index) == ["parameters[0]", "0.bias"]

    def test_shares_on_the_kernels(self):
        model = seeded(nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 1)))
        model[0].bias.requires_grad_(False)
        fast, plain = (bk.sharpness(model, X, Y, backend=b, tol=1e-9) for b in ("cpu", "autograd"))
        assert fast.by_parameter().to_dict() == pytest.approx(plain.by_parameter().to_dict())

    def test_a_gradient_in_the_others_would_be_lost(self):
        with pytest.raises(bk.InputError, match="requires a gradient"):
            bk.sharpness(whole(mlp(), parameters="0"), differentiable=True)


class TestRightOrRefused:
    @pytest.mark.filterwarnings("ignore:None of the inputs")
    @pytest.mark.parametrize("is_stem_frozen", [False, True])
    def test_a_reentrant_checkpoint(self, is_stem_frozen):
        def run(layer, x):
            return checkpoint(layer.layer, x, use_reentrant=layer.is_reentrant)

        model = mlp(block := Apply(run, nn.Linear(4, 4)))
        model[0].requires_grad_(not is_stem_frozen)
        block.is_reentrant, objective = False, whole(model)
        assert_is(bk.Hessian(objective), true_hessian(model, lambda: mse(model(X), Y)))
        block.is_reentrant = True
        with pytest.raises(bk.InputError, match="use_reentrant=False"):
            bk.sharpness(objective)
        model[-1].requires_grad_(False)
        with pytest.raises(bk.InputError, match="use_reentrant=False"):
            bk.sharpness(model, X, Y)

    def test_a_hook_that_masks_a_gradient_prunes_the_hessian(self):
        model = seeded(nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 1))).float()
        expected = bk.Hessian(model, X, Y) @ torch.eye(21)
        expected[:6], expected[:, :6] = 0, 0
        model[0].weight.register_hook(lambda slope: slope * (torch.arange(4) > 1)[:, None])
        assert_is(bk.Hessian(model, X, Y), expected, 1e-5)
        model[0].bias.register_hook(lambda slope: slope / 2)
        with pytest.raises(bk.InputError, match=r"with '0\.\w+'.*a hook that changes a gradient"):
            bk.Hessian(model, X, Y)

    def test_memory_that_two_parameters_share(self):
        model = mlp(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))
        model[3].weight = nn.Parameter(model[1].weight.t())
        with pytest.raises(bk.InputError, match="weight shares its memory"):
            bk.sharpness(whole(model))

    def test_parameters_that_are_parts_of_one_vector(self):
        model = mlp()
        nn.utils.vector_to_parameters(parameters_to_vector(model.parameters()), model.parameters())
        assert_is(bk.Hessian(whole(model)), true_hessian(model, lambda: mse(model(X), Y)))

    @pytest.mark.parametrize("place", ["model", "batch", "closure"])
    def test_a_cache_that_forward_extends(self, place):
        class Cache:
            def __init__(self):
                self.keys = []

        def remembering(model, batch):
            keys = (
                model.cache if place == "model" else batch[2] if place == "batch" else cache
            ).keys
            keys.append(model(batch[0]).detach() * 0 + 1)
            return mse(model(batch[0]) * sum(keys), batch[1])

        model, cache = mlp().eval(), Cache()
        model.cache = Cache()
        objective = bk.Objective(model, [(X, Y, given := Cache())], loss=remembering)
        if place == "closure":
            with pytest.raises(bk.InputError, match="extends a cache"):
                bk.Hessian(objective)
        else:
            assert_is(bk.Hessian(objective), true_hessian(model, lambda: mse(model(X), Y)))
        assert model.cache.keys == given.keys == []

    def test_only_dropout_is_switched_off(self):
        doubled = Apply(lambda layer, x: 2 * x if layer.training else x)
        model = mlp(nn.BatchNorm1d(4), nn.Dropout(), doubled)
        hessian = bk.Hessian(bk.Objective(model, [(X, Y)], loss=loss))
        assert model[2].training
        model[2].eval()
        assert_is(hessian, true_hessian(model, lambda: mse(model(X), Y)))

    def test_autocast_inside_the_loss(self):
        def mixed(model, batch):
            with torch.autocast("cpu", torch.bfloat16):
                return mse(model(batch[0]).float(), batch[1])

        model = mlp(
            Apply(lambda m, x: checkpoint(m.layer, x, use_reentrant=False), nn.Linear(4, 4))
        )
        expected = true_hessian(model, lambda: mse(model(X), Y))
        objective = bk.Objective(model.float(), [(X.float(), Y.float())], loss=mixed)
        assert_is(bk.Hessian(objective), expected, 1e-5)

    @pytest.mark.parametrize("fault", [lambda _, x: x * x.detach(), None])
    def test_a_model_too_large_to_check_in_float64(self, fault, monkeypatch):
        monkeypatch.setattr("beoskit.problems.check._SMALL", 0)
        monkeypatch.setattr("beoskit.problems.check._MOST_WIDENED", 0)
        monkeypatch.setattr("beoskit.problems.check._BLOCK", 5)
        model = mlp(Apply(fault) if fault else nn.GELU()).float()
        if fault:
            with pytest.raises(bk.InputError, match="in the layer '1'"):
                bk.Hessian(model, X, Y)
        else:
            assert bk.Hessian(model, X, Y).shape == (21, 21)


def test_a_job_that_cannot_fit_is_refused_after_a_few_passes(monkeypatch):
    monkeypatch.setattr(checks, "memory_limit", lambda _: Limit(10**8, "this test has"))
    model, calls = nn.Sequential(nn.Linear(3, 2000), nn.Linear(2000, 2000), nn.Linear(2000, 1)), []
    model.register_forward_hook(lambda *_: calls.append(0))
    batches = [(X.float(), Y)]
    with pytest.raises(bk.InputError, match=r"needs 0\.3 GB.*parameters="):
        bk.sharpness(bk.Objective(model, batches, loss=loss))
    assert len(calls) <= 3
    assert bk.sharpness(bk.Objective(model, batches, loss=loss, parameters="2")).converged
    many = [(X.float().repeat(200, 1), Y.repeat(200))]
    with pytest.raises(bk.InputError, match="smaller batches"):
        bk.sharpness(bk.Objective(model, many, loss=loss, parameters="2"))


@pytest.mark.parametrize(
    ("batches", "options", "message"),
    [
        ([], {}, "batches is empty"),
        ({"x": X}, {}, r"For one, give \[batch\]"),
        (BATCHES, {"loss": None}, "default loss needs dicts"),
        ([{"input": X}], {"loss": None}, "returned no loss"),
        (BATCHES, {"loss": "mse"}, "loss must be a function"),
        (BATCHES, {"loss": lambda m, b: m(b[0])}, "must return one number"),
        (BATCHES, {"loss": lambda m, b: b["x"]}, "failed on a batch"),
        (BATCHES, {"weight": lambda _: -1}, "A weight must be zero or a positive"),
        (BATCHES, {"weight": lambda _: 0}, "No batch has a weight"),
        (BATCHES, {"parameters": "1.*"}, "matches no parameter. The trainable ones are '0.weight'"),
        (BATCHES, {"parameters": [3]}, "names or tensors"),
        (BATCHES, {"parameters": X}, "no trainable parameters"),
        (BATCHES, {"group": "world"}, "must be a process group"),
    ],
)
def test_bad_arguments(batches, options, message):
    with pytest.raises(bk.InputError, match=message):
        bk.sharpness(bk.Objective(mlp(), batches, **{"loss": loss} | options))


def test_batches_without_an_end(monkeypatch):
    monkeypatch.setattr("beoskit.borrowing.loading._MOST_OF_UNKNOWN_LENGTH", 50)
    with pytest.raises(bk.InputError, match=r"over 50 batches.*islice"):
        bk.Objective(mlp(), itertools.cycle(BATCHES), loss=loss)


def test_it_does_not_mix_with_other_arguments():
    for options in ({"x": X}, {"loss": "mse"}, {"batch_size": 3}):
        with pytest.raises(bk.InputError, match=f"Leave out {next(iter(options))}"):
            bk.sharpness(whole(mlp()), **options)


def test_a_scipy_operator():
    hessian = bk.Hessian(whole(mlp()))
    matrix = hessian @ torch.eye(21)
    for operator in (hessian.to_scipy(), aslinearoperator(matrix.float().numpy())):
        assert bk.top_eigenpairs(operator).values.item() == pytest.approx(top(matrix), rel=1e-5)
    with pytest.raises(bk.InputError, match="not symmetric"):
        bk.top_eigenpairs(aslinearoperator(matrix.triu().numpy()))
