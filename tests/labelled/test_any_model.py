"""The rules for (model, x, y). Truth is float64 differences of the user's own gradient."""

import copy
import random
import threading
from collections import namedtuple

import numpy as np
import pytest
import torch
from torch import nn
from torch.autograd.function import once_differentiable
from torch.nn import functional
from torch.nn.utils import parametrizations
from torch.nn.utils.rnn import pack_sequence
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, Dataset, TensorDataset

import beoskit as bk
from beoskit.problems import autograd
from support.any_model import CLASSES, X, Y, assert_is, mlp, mse, seeded, top, true_hessian
from support.problems import Apply, normal


def count_calls(module, x):
    module.calls = getattr(module, "calls", 0) + 1
    module.seen.append(1)
    return x


class TestNothingOfTheUserSChanges:
    def test_statistics_inside_a_checkpoint(self):
        layer = Apply(lambda m, x: checkpoint(m.layer, x, use_reentrant=False), nn.BatchNorm1d(4))
        model = mlp(layer)
        hessian = bk.Hessian(model, X, Y, loss="mse")
        found = hessian @ torch.eye(hessian.shape[0])
        assert layer.layer.num_batches_tracked == 0
        assert not layer.layer.running_mean.any()
        torch.testing.assert_close(found, true_hessian(model, lambda: mse(model(X), Y)))

    def test_attributes_that_forward_writes(self):
        layer = Apply(count_calls)
        layer.seen, layer.lock = [], threading.Lock()
        bk.sharpness(mlp(layer), X, Y)
        assert (layer.seen, hasattr(layer, "calls")) == ([], False)

    def test_later_changes_to_attributes_and_layers(self):
        layer = Apply(lambda m, x: x * m.scale * m.plain)
        layer.scale, layer.plain = 2.0, torch.ones(4).double()
        model = mlp(layer)
        expected = true_hessian(model, lambda: mse(model(X), Y))
        hessian = bk.Hessian(model, X, Y, loss="mse", batch_size=5)
        layer.scale, model[2] = 5.0, nn.Sigmoid()
        layer.plain.mul_(3)
        assert_is(hessian, expected)

    def test_the_model_is_whole_even_while_it_is_measured(self):
        seen = []
        model = mlp(Apply(lambda _, x: seen.append(dict(model[0]._parameters)) or x))
        bk.sharpness(model, X, Y)
        assert all(found["weight"] is model[0].weight for found in seen)

    def test_generators_of_a_loader_and_its_dataset(self):
        class Jittered(Dataset):
            def __len__(self):
                return len(X)

            def __getitem__(self, row):
                return X[row] + 0 * (random.random() + np.random.rand()), Y[row]  # noqa: NPY002

        def states():
            numpy = np.random.get_state()  # noqa: NPY002
            own = [rng.get_state().tolist(), torch.get_rng_state().tolist()]
            return [*own, random.getstate(), numpy[1].tolist(), numpy[2]]

        model, rng = mlp(), torch.Generator().manual_seed(0)
        before = states()
        for generator in (rng, None):
            bk.sharpness(model, DataLoader(Jittered(), 5, shuffle=True, generator=generator))
        assert states() == before

    def test_data_that_forward_writes_to(self):
        model, x = seeded(nn.Sequential(nn.SiLU(inplace=True), *mlp())), X.clone()
        expected = true_hessian(model, lambda: mse(model(X.clone()), Y))
        assert_is(bk.Hessian(model, x, Y, loss="mse", batch_size=5), expected)
        assert torch.equal(x, X)


Pair = namedtuple("Pair", ["values", "scale"])


class TwoInputs(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = mlp()

    def forward(self, values, scale):
        return self.inner(values * scale[:, None])


class TestTheUserSFunctionsGetTheUserSData:
    @pytest.mark.parametrize("batch_size", [None, 1, 5])
    @pytest.mark.parametrize("reshape", [torch.squeeze, torch.t])
    def test_labels_keep_their_shape(self, batch_size, reshape):
        model = mlp()
        hessian = bk.Hessian(
            model, X, Y, loss=lambda o, t: ((reshape(o) - t) ** 2).mean(), batch_size=batch_size
        )
        assert_is(hessian, true_hessian(model, lambda: mse(model(X), Y)))

    @pytest.mark.parametrize("size", [None, 1])
    def test_labels_that_would_broadcast_are_reshaped_with_a_warning(self, size):
        model = mlp()
        with pytest.warns(bk.BeoskitWarning, match="would broadcast y"):
            hessian = bk.Hessian(
                model, X, Y, loss=lambda o, t: ((o - t) ** 2).mean(), batch_size=size
            )
        assert_is(hessian, true_hessian(model, lambda: mse(model(X), Y)))

    def test_labels_keep_their_dtype_and_container(self):
        model, y = mlp(), {"value": Y, "counts": CLASSES.bool()}

        def loss(outputs, y):
            return (outputs[:, 0] - y["value"]).where(y["counts"], 0).square().mean()

        hessian = bk.Hessian(model, X, y, loss=loss, batch_size=5)
        assert_is(hessian, true_hessian(model, lambda: loss(model(X), y)))

    @pytest.mark.parametrize("batch_size", [None, 5])
    @pytest.mark.parametrize("unpacks", [False, True])
    @pytest.mark.parametrize("kind", ["dict", "tuple", "list", "namedtuple"])
    def test_several_inputs(self, kind, unpacks, batch_size):
        pair, inner = Pair(X, Y.cos()), TwoInputs()
        x = {"dict": pair._asdict(), "tuple": tuple(pair), "list": list(pair)}.get(kind, pair)

        def take_apart(module, given):
            assert type(given) is type(x)
            return module.layer(**given) if kind == "dict" else module.layer(*given)

        model = inner if unpacks else Apply(take_apart, inner)
        hessian = bk.Hessian(model, x, Y, loss="mse", batch_size=batch_size)
        assert_is(hessian, true_hessian(inner, lambda: mse(inner(*pair), Y)))

    @pytest.mark.parametrize("enforce_sorted", [False, True])
    def test_a_packed_sequence(self, enforce_sorted):
        rnn = nn.ModuleList([nn.GRU(3, 2), nn.Linear(2, 1)])
        model = seeded(Apply(lambda m, x: m.layer[1](m.layer[0](x)[1][0]), rnn))
        x, y = pack_sequence(X.split([5, 4, 3]), enforce_sorted), Y[:3]
        expected = true_hessian(model, lambda: mse(model(x), y))
        assert_is(bk.Hessian(model, x, y, loss="mse"), expected)
        assert_is(bk.Hessian(model, [(x, y), (x, y)], loss="mse"), expected)
        run = bk.train(model, x, y, lr=0.1, steps=0, loss="mse")
        assert run.history.loss[0] == pytest.approx(mse(model(x), y).item())

    def test_a_loader_of_dicts(self):
        model = TwoInputs()
        rows = [({"values": x, "scale": y.cos()}, y) for x, y in zip(X, Y, strict=True)]
        hessian = bk.Hessian(model, DataLoader(rows, 5), loss="mse")
        assert_is(hessian, true_hessian(model, lambda: mse(model(X, Y.cos()), Y)))

    @pytest.mark.parametrize(
        "embed", [lambda x: functional.one_hot(x, 3).double(), lambda x: X[x]], ids=["hot", "table"]
    )
    def test_integers_stay_integers(self, embed):
        model, x = Apply(lambda m, x: m.layer(embed(x)), mlp()), torch.arange(12) % 3
        expected = true_hessian(model, lambda: mse(model(x), Y))
        assert_is(bk.Hessian(model, x, Y, loss="mse"), expected)

    def test_integers_become_floats_only_where_the_model_needs_that(self):
        model, x = mlp(), (3 * X).long()
        expected = true_hessian(model, lambda: mse(model(x.double()), Y))
        assert_is(bk.Hessian(model, x, Y, loss="mse"), expected)

    def test_a_model_that_insists_on_float32_with_large_labels(self):
        wide = mlp()
        model = Apply(lambda m, x: m.layer(x.float()), copy.deepcopy(wide).float())
        expected = true_hessian(wide, lambda: mse(wide(X), Y + 2000))
        assert_is(bk.Hessian(model, X, Y + 2000, loss="mse"), expected, 1e-5)

    @pytest.mark.parametrize("wrap", [torch.compile, nn.DataParallel])
    def test_wrappers(self, wrap):
        model = mlp()
        expected = true_hessian(model, lambda: mse(model(X), Y))
        assert_is(bk.Hessian(wrap(model), X, Y, loss="mse"), expected)

    def test_classes_on_the_last_axis(self):
        model, x, y = mlp(outputs=5), X.view(4, 3, 3), torch.arange(12).view(4, 3) % 5
        expected = true_hessian(model, lambda: functional.cross_entropy(model(X), y.flatten()))
        assert_is(bk.Hessian(model, x, y, loss="cross_entropy", batch_size=3), expected)

    def test_a_global_hook_takes_a_model_off_the_kernels(self):
        model = seeded(nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 1)))
        with nn.modules.module.register_module_forward_hook(lambda _, __, out: 1.5 * out):
            hessian = bk.Hessian(model, X, Y, loss="mse")
            assert_is(hessian, true_hessian(model, lambda: mse(model(X), Y)))
        assert "global hook" in hessian.backend_reason


def tanh_function(decorate):
    class Tanh(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.outputs = x.tanh()
            return ctx.outputs.clone()

        @staticmethod
        @decorate
        def backward(ctx, slope):
            return slope * (1 - ctx.outputs**2)

    return lambda _, x: Tanh.apply(x)


RIGHT = {
    "weight_norm": lambda: parametrizations.weight_norm(nn.Linear(4, 4)),
    "old weight_norm": lambda: nn.utils.weight_norm(nn.Linear(4, 4).double()),
    "spectral_norm": lambda: parametrizations.spectral_norm(nn.Linear(4, 4)).eval(),
    "Hardsigmoid": nn.Hardsigmoid,
    "Hardswish": nn.Hardswish,
}
WRONG = {
    "once_differentiable": tanh_function(once_differentiable),
    "outputs kept outside the graph": tanh_function(lambda backward: backward),
    "detach": lambda _, x: x * x.detach(),
    "data": lambda _, x: x * x.data,
}


class TestTheSecondDerivativeIsChecked:
    @pytest.mark.filterwarnings("ignore::FutureWarning")
    @pytest.mark.parametrize("layer", RIGHT)
    def test_layers_that_torch_gets_wrong_or_lacks(self, layer):
        model = mlp(RIGHT[layer]())
        hessian = bk.Hessian(model, X, Y, loss="mse")
        assert_is(hessian, true_hessian(model, lambda: mse(model(X), Y)))

    @pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
    @pytest.mark.parametrize("layer", WRONG)
    def test_a_wrong_one_is_refused_by_name(self, layer, dtype):
        with pytest.raises(bk.InputError, match=r"in the layer '1' \(Apply\)"):
            bk.sharpness(mlp(Apply(WRONG[layer])).to(dtype), X, Y)

    def test_a_wrong_one_behind_a_layer_that_starts_at_zero(self):
        model = mlp(Apply(WRONG["once_differentiable"]))
        nn.init.zeros_(model[-1].weight)
        with pytest.raises(bk.InputError, match="in the layer '1'"):
            bk.Hessian(model, X, Y)

    def test_a_wrong_one_in_the_loss_or_the_penalty(self):
        wrong = WRONG["once_differentiable"]
        with pytest.raises(bk.InputError, match="the loss"):
            bk.Hessian(mlp(), X, Y, loss=lambda o, t: mse(wrong(None, o), t))
        with pytest.raises(bk.InputError, match="in the penalty"):
            bk.Hessian(mlp(), X, Y, penalty=lambda m: wrong(None, m[0].weight).square().sum())

    def test_a_missing_one_is_refused(self):
        model = seeded(nn.Sequential(nn.EmbeddingBag(5, 3), *mlp()))
        with pytest.raises(bk.InputError, match=r"no second derivative.*embedding_bag"):
            bk.sharpness(model, torch.arange(24).view(12, 2) % 5, Y)

    def test_a_sparse_embedding(self):
        model, x = seeded(nn.Sequential(nn.Embedding(5, 3, sparse=True), *mlp())), CLASSES + 1
        expected = true_hessian(model, lambda: mse(model(x), Y))
        assert_is(bk.Hessian(model, x, Y, loss="mse"), expected)

    @pytest.mark.parametrize("kind", [bk.Hessian, bk.GaussNewton])
    def test_an_embedding_s_padding_counts_as_frozen(self, kind):
        padded, plain = (
            seeded(nn.Sequential(nn.Embedding(2, 3, padding), *mlp())) for padding in (0, None)
        )
        expected = kind(plain, CLASSES, Y) @ torch.eye(27)
        expected[:3], expected[:, :3] = 0, 0
        assert_is(kind(padded, CLASSES, Y), expected)

    def test_lazy_and_complex_parameters_are_refused(self):
        with pytest.raises(bk.InputError, match="weight is lazy"):
            bk.sharpness(nn.LazyLinear(1), X, Y)
        with pytest.raises(bk.InputError, match=r"weight is complex.*view_as_complex"):
            bk.sharpness(nn.Linear(3, 1, dtype=torch.complex128), X, Y)

    @pytest.mark.parametrize("seed", range(6))
    @pytest.mark.parametrize("insists_on_float32", [False, True])
    def test_kinks_do_not_trip_it(self, seed, insists_on_float32):
        torch.manual_seed(seed)
        layers = [nn.Conv1d(1, 64, 3), nn.ReLU(), nn.MaxPool1d(2), nn.Conv1d(64, 64, 3), nn.ReLU()]
        model = nn.Sequential(*layers, nn.AdaptiveMaxPool1d(1), nn.Flatten(), nn.Linear(64, 1))
        for layer in (model[0], model[3]):
            nn.init.zeros_(layer.bias)
        if insists_on_float32:
            model = Apply(lambda m, x: m.layer(x.float()), model)
        x = normal(12, 1, 100, seed=seed).round().relu().float()
        assert (
            bk.Hessian(model, x, Y[:, None], loss=nn.L1Loss() if seed % 2 else "mse").shape[0]
            == 12673
        )

    def test_it_is_done_once_for_a_model_and_again_for_a_new_layer(self, monkeypatch):
        calls, check = [], autograd.check_derivatives
        monkeypatch.setattr(
            autograd, "check_derivatives", lambda *a, **k: calls.append(1) or check(*a, **k)
        )
        model = mlp()
        for _ in range(3):
            bk.Hessian(model, X, Y, loss=lambda o, t: mse(o, t) / 2)
            model[0].weight.data *= 2
        assert len(calls) == 1
        model[1] = Apply(WRONG["detach"])
        with pytest.raises(bk.InputError, match="in the layer '1'"):
            bk.Hessian(model, X, Y, loss=lambda o, t: mse(o, t) / 2)

    def test_a_product_that_is_not_a_number(self):
        hessian = bk.Hessian(mlp(Apply(lambda _, x: (0 * x).sqrt() + x)), X, Y)
        with pytest.raises(bk.InputError, match="product is NaN"):
            bk.estimate_trace(hessian)


def squares(model):
    return sum(part.square().sum() for part in model.parameters())


class TestPenalties:
    @pytest.mark.parametrize("batch_size", [None, 5])
    @pytest.mark.parametrize("way", ["penalty", "closure in the loss", "closure in the penalty"])
    def test_a_penalty_adds_its_hessian(self, way, batch_size):
        model = mlp()
        options = {
            "penalty": {"loss": "mse", "penalty": squares},
            "closure in the loss": {"loss": lambda o, t: mse(o, t) + squares(model)},
            "closure in the penalty": {"loss": "mse", "penalty": lambda _: squares(model)},
        }
        expected = true_hessian(model, lambda: mse(model(X), Y) + squares(model))
        assert_is(bk.Hessian(model, X, Y, batch_size=batch_size, **options[way]), expected)

    @pytest.mark.parametrize("batch_size", [None, 5])
    def test_a_term_that_forward_stores(self, batch_size):
        def store(layer, x):
            layer.aux, layer.spread = x.pow(4).mean(), x.var()
            return x

        model, options = mlp(Apply(store)), {"loss": "mse", "batch_size": batch_size}
        expected = true_hessian(model, lambda: mse(model(X), Y) + model[1].aux)
        assert_is(bk.Hessian(model, X, Y, penalty=lambda m: m[1].aux, **options), expected)
        with pytest.raises(bk.InputError, match="penalty depends on how"):
            bk.Hessian(model, X, Y, penalty=lambda m: m[1].spread, batch_size=5)

    def test_gauss_newton_keeps_a_penalty_and_refuses_to_lose_one(self):
        model = mlp()
        plain = bk.GaussNewton(model, X, Y) @ torch.eye(21)
        assert_is(bk.GaussNewton(model, X, Y, penalty=squares), plain + 2 * torch.eye(21))
        with pytest.raises(bk.InputError, match="penalty="):
            bk.GaussNewton(model, X, Y, loss=lambda o, t: mse(o, t) + squares(model))

    def test_in_sharpness_and_the_monitor(self):
        network = bk.TwoLayerReLU.random(3, 8, dtype=torch.float64, seed=0)
        expected = pytest.approx(bk.sharpness(network, X, Y).value + 2, rel=1e-3)
        assert bk.sharpness(network, X, Y, penalty=squares).value == expected
        monitor = bk.SharpnessMonitor(network, X, Y, loss="half_mse", penalty=squares)
        assert monitor.history["sharpness"].iloc[0] == expected


class TestBatchingChangesNothing:
    IGNORED = CLASSES.index_fill(0, torch.arange(5), -100)

    @pytest.mark.parametrize("loss", [functional.cross_entropy, nn.CrossEntropyLoss()])
    def test_ignored_labels(self, loss):
        model = mlp(outputs=2)
        expected = true_hessian(model, lambda: loss(model(X), self.IGNORED))
        assert_is(bk.Hessian(model, X, self.IGNORED, loss=loss, batch_size=6), expected)

    @pytest.mark.parametrize(
        ("loss", "whole"),
        [
            ("mse", lambda errors: errors.square().mean()),
            ("half_sse", lambda errors: errors.square().sum() / 2 / 4),
            (nn.MSELoss(reduction="sum"), lambda errors: errors.square().sum()),
            (lambda o, t: (o - t).square().sum(), None),
            (lambda o, t: (o - t).square().mean(), None),
        ],
    )
    def test_sequences_of_different_lengths(self, loss, whole):
        model, y = mlp(), Y[:, None]
        batches = [
            (X[:2].view(2, 1, 3), y[:2].view(2, 1, 1)),
            (X[2:].view(2, 5, 3), y[2:].view(2, 5, 1)),
        ]
        if whole is None:
            with pytest.raises(bk.InputError, match=r"differ in shape.*bk\.Objective"):
                bk.Hessian(model, batches, loss=loss)
        else:
            expected = true_hessian(model, lambda: whole(model(X) - y))
            assert_is(bk.Hessian(model, batches, loss=loss), expected)

    def test_a_function_that_sums(self):
        model = mlp()
        hessian = bk.Hessian(model, X, Y, loss=lambda o, t: len(t) * mse(o, t), batch_size=5)
        assert_is(hessian, true_hessian(model, lambda: 12 * mse(model(X), Y)))

    @pytest.mark.parametrize(
        ("loss", "y"),
        [
            (lambda o, t: functional.cross_entropy(o, t), IGNORED),  # noqa: PLW0108
            (lambda o, t: mse(o[:, 0], t).sqrt(), Y),
            (lambda o, t: (o[:, 0] - t).var(), Y),
        ],
        ids=["ignored labels", "root", "variance"],
    )
    def test_a_loss_that_does_not_add_up_needs_one_batch(self, loss, y):
        model = mlp(outputs=2)
        with pytest.raises(bk.InputError, match=r"neither a mean nor a sum.*one batch"):
            bk.Hessian(model, X, y, loss=loss, batch_size=6)
        assert_is(
            bk.Hessian(model, X, y, loss=loss), true_hessian(model, lambda: loss(model(X), y))
        )

    def test_a_model_that_mixes_rows_needs_one_batch(self):
        with pytest.raises(bk.InputError, match="depends on the other rows"):
            bk.Hessian(mlp(Apply(lambda _, x: x - x.mean(0))), X, Y, batch_size=5)

    @pytest.mark.parametrize(("shuffle", "rows"), [(True, 12), (False, 10)])
    def test_a_loader_that_drops_rows_gives_those_that_are_trained_on(self, shuffle, rows):
        model = mlp()
        loader = DataLoader(TensorDataset(X, Y), 5, shuffle=shuffle, drop_last=True)
        expected = true_hessian(model, lambda: mse(model(X[:rows]), Y[:rows]))
        assert_is(bk.Hessian(model, loader, loss="mse"), expected)
        assert len(loader) == 2


@pytest.mark.parametrize(
    ("name", "outputs", "y", "loss"),
    [
        ("half_sse", 3, X, lambda o, t: (o - t).square().sum(1).mean() / 2),
        ("logistic", 1, CLASSES, lambda o, t: functional.softplus(o[:, 0] * (1 - 2 * t)).mean()),
        ("logistic", 1, 2.0 * CLASSES - 1, lambda o, t: functional.softplus(-o[:, 0] * t).mean()),
    ],
)
def test_named_losses(name, outputs, y, loss):
    model = mlp(outputs=outputs)
    expected = true_hessian(model, lambda: loss(model(X), y))
    assert_is(bk.Hessian(model, X, y, loss=name, batch_size=5), expected)


def test_logistic_refuses_three_labels_even_in_separate_batches():
    with pytest.raises(bk.InputError, match="0 and 1, or -1 and 1"):
        bk.Hessian(mlp(), X, torch.arange(12) // 4 - 1, loss="logistic", batch_size=4)


@pytest.mark.parametrize("activation", [nn.ReLU, nn.Tanh])
def test_the_monitor_measures_what_the_optimizer_trains(activation):
    model = seeded(nn.Sequential(nn.Linear(3, 4), activation(), nn.Linear(4, 1)))
    optimizer = torch.optim.SGD(model[2].parameters(), lr=0.1)
    monitor = bk.SharpnessMonitor(model, X, Y, loss="mse", optimizer=optimizer)
    expected = torch.linalg.eigvalsh(true_hessian(model[2], lambda: mse(model(X), Y)))[-1]
    assert monitor.history["sharpness"].iloc[0] == pytest.approx(expected.item(), rel=1e-3)
    assert all(part.requires_grad for part in model.parameters())


@pytest.mark.parametrize("activation", [nn.ReLU, nn.Tanh])
def test_the_monitor_includes_the_loss_s_own_parameters(activation):
    model = seeded(nn.Sequential(nn.Linear(3, 4), activation(), nn.Linear(4, 1)))
    log_scale = torch.tensor(-0.3, dtype=X.dtype, requires_grad=True)

    def loss(outputs, y):
        return mse(outputs, y) * (-2 * log_scale).exp() + log_scale

    trained = [*model.parameters(), log_scale]
    monitor = bk.SharpnessMonitor(model, X, Y, loss=loss, optimizer=torch.optim.SGD(trained, 0.1))
    expected = top(true_hessian(trained, lambda: loss(model(X), Y)))
    assert monitor.history["edge_ratio"].iloc[0] == pytest.approx(expected / 20, rel=1e-3)
