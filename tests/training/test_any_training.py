"""`train` against the loop that a user would write."""

import copy
import functools
import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn, optim
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import beoskit as bk
from beoskit._kernels import ops, screen
from support.problems import Apply, normal

X, Y = normal(22, 4, seed=0), normal(22, 3, seed=1)
CLASSES = Y.argmax(1)


def mlp(*middle, outputs=3, bias=True):
    torch.manual_seed(0)
    layers = nn.Linear(4, 6, bias), *(middle or [nn.Tanh()]), nn.Linear(6, outputs, bias)
    return nn.Sequential(*layers).double()


def plain_loop(model, x, y, loss, make, *, lr, steps, batch_size=None, clip=None, warmup=0, seed=0):
    model = copy.deepcopy(model) if isinstance(model, nn.Module) else model()
    order = torch.Generator().manual_seed(seed)
    optimizer, batches, losses = make(list(model.parameters()), lr=lr), [], []
    schedule = optim.lr_scheduler.LambdaLR(optimizer, lambda s: min(1, (s + 1) / max(warmup, 1)))
    torch.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    for _ in range(steps):
        if batch_size and not batches:
            batches = list(torch.randperm(len(x), generator=order).split(batch_size))
        rows = batches.pop(0) if batch_size else slice(None)

        def closure(rows=rows):
            optimizer.zero_grad()
            value = loss(model, x[rows], y[rows])
            value.backward()
            if clip:
                nn.utils.clip_grad_norm_(model.parameters(), clip)
            return value

        losses.append(optimizer.step(closure).item())
        schedule.step()
    return model, losses


def mse(model, x, y):
    return functional.mse_loss(model(x).view_as(y), y)


def cross_entropy(model, x, y):
    return functional.cross_entropy(model(x), y)


def assert_same_bits(found, expected):
    torch.testing.assert_close(found.state_dict(), expected.state_dict(), rtol=0, atol=0)


def in_groups(parameters, lr):
    weights, biases = ([part for part in parameters if part.ndim == ndim] for ndim in (2, 1))
    return optim.AdamW([{"params": weights}, {"params": biases, "lr": lr / 3}], lr=lr)


class Noise(nn.Module):
    def forward(self, x):
        return x * (1 + self.training * (random.random() + np.random.rand()))  # noqa: NPY002


EVERY_OPTIMIZER = [
    kind
    for kind in vars(optim).values()
    if isinstance(kind, type) and kind not in (optim.Optimizer, optim.SparseAdam)
]


@pytest.mark.parametrize("make", [*EVERY_OPTIMIZER, in_groups], ids=lambda make: make.__name__)
def test_every_optimizer_gives_the_plain_loop_s_bits_also_after_a_resume(make, tmp_path):
    model = mlp(bias=make.__name__ != "Muon")
    options = {"lr": 0.05, "batch_size": 8, "warmup": 3, "seed": 5}
    make = functools.partial(make, max_iter=3) if make is optim.LBFGS else make
    expected, losses = plain_loop(model, X, Y, mse, make, steps=8, **options)
    options |= {"loss": "mse", "optimizer": make, "checkpoint": tmp_path / "c"}
    for steps in (2, 4, 8):
        seen = []
        run = bk.train(model, X, Y, steps=steps, callback=seen.append, **options)
    assert seen[0].step == 4
    assert_same_bits(run.network, expected)
    assert run.history.loss[:8].tolist() == losses


@pytest.mark.parametrize(
    "measures",
    [
        {},
        {
            "sharpness_every": 3,
            "heldout": (-X, CLASSES),
            "clean_labels": CLASSES,
            "errors_every": 2,
        },
        {"sharpness_every": 2, "statistic": "sharpness"},
        {"sharpness_every": 5, "statistic": "critical"},
    ],
    ids=["alone", "batch", "preconditioned", "critical"],
)
def test_randomness_and_running_statistics_through_an_interruption(measures, tmp_path):
    def interrupt(step):
        torch.rand(1)
        if step.step == 6:
            raise KeyboardInterrupt

    model = mlp(nn.BatchNorm1d(6), nn.Dropout(0.3), Noise(), nn.Tanh())
    untouched, options = (
        copy.deepcopy(model),
        {"lr": 0.05, "steps": 7, "batch_size": 8, "clip": 0.5},
    )
    expected, _ = plain_loop(model, X, CLASSES, cross_entropy, optim.Adam, **options)
    options |= {"loss": "cross_entropy", "optimizer": optim.Adam, **measures}
    before = torch.get_rng_state(), random.getstate()
    whole = bk.train(model, X, CLASSES, **options)
    assert torch.equal(torch.get_rng_state(), before[0])
    assert random.getstate() == before[1]

    options |= {"checkpoint": tmp_path / "c", "checkpoint_every": 5}
    with pytest.raises(KeyboardInterrupt):
        bk.train(model, X, CLASSES, callback=interrupt, **options)
    assert not torch.equal(torch.get_rng_state(), before[0])  # the callback's own draws
    resumed = bk.train(model, X, CLASSES, **options)
    assert resumed.history.equals(whole.history)
    assert (
        whole.history.iloc[-1].drop("bounce").notna().all()
        if measures
        else len(whole.history.T) == 4
    )
    for run in (whole, resumed):
        assert_same_bits(run.network, expected)
        assert all(layer.training for layer in run.network.modules())
    assert_same_bits(model, untouched)
    assert all(part.grad is None for part in model.parameters())


def test_sparse_gradients_and_integer_inputs(tmp_path):
    torch.manual_seed(0)
    model, tokens = nn.Embedding(5, 3, sparse=True).double(), torch.arange(22) % 5
    for make in (optim.SparseAdam, optim.Adagrad):
        expected, _ = plain_loop(model, tokens, Y, mse, make, lr=0.1, steps=4)
        options = {"optimizer": make, "checkpoint": tmp_path / make.__name__, "sharpness_every": 3}
        for steps in (2, 4):
            run = bk.train(model, tokens, Y, lr=0.1, steps=steps, loss="mse", **options)
        assert_same_bits(run.network, expected)


def test_channels_last_is_trained_as_it_is_and_can_be_measured():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(2, 3, 2), nn.Tanh(), nn.Flatten()).double()
    x, options = normal(22, 2, 2, 2, seed=3), {"lr": 0.1, "steps": 2, "sharpness_every": 1}
    expected = bk.train(model, x, Y, optimizer=optim.Adam, **options).history
    run = bk.train(
        model.to(memory_format=torch.channels_last), x, Y, optimizer=optim.Adam, **options
    )
    assert not run.network[0].weight.is_contiguous()
    assert np.allclose(run.history, expected, equal_nan=True)


def test_minibatches_keep_the_layout_of_images_in_a_dict():
    x = normal(22, 2, 2, 2, seed=3).contiguous(memory_format=torch.channels_last)
    by_pixel = Apply(lambda _, batch: batch["images"].permute(0, 2, 3, 1).view(-1, 8))
    model = nn.Sequential(by_pixel, nn.Linear(8, 3)).double()
    options = {"lr": 0.1, "steps": 3, "batch_size": 11}
    run = bk.train(model, {"images": x}, Y, **options)
    expected = bk.train(model[1], x.permute(0, 2, 3, 1).flatten(1), Y, **options)
    assert_same_bits(run.network[1], expected.network)


def test_minibatches_take_unsigned_labels():
    options = {"lr": 0.1, "steps": 3, "batch_size": 11}
    run = bk.train(mlp(outputs=1), X, CLASSES.to(torch.uint16), **options)
    assert_same_bits(run.network, bk.train(mlp(outputs=1), X, CLASSES, **options).network)


def test_half_precision_stays():
    model, x = mlp().bfloat16(), X.bfloat16()
    expected, _ = plain_loop(model, x, CLASSES, cross_entropy, optim.SGD, lr=0.1, steps=4)
    measures = {"sharpness_every": 2, "heldout": (-x, CLASSES)}
    run = bk.train(model, x, CLASSES, lr=0.1, steps=4, loss="cross_entropy", **measures)
    assert_same_bits(run.network, expected)


@pytest.mark.parametrize("way", ["penalty", "closure in the penalty", "closure in the loss"])
def test_a_penalty_is_trained_on_and_measured(way):
    def squares(model):
        return sum(part.square().sum() for part in model.parameters())

    model = mlp()
    options = {
        "penalty": {"loss": "mse", "penalty": squares},
        "closure in the penalty": {"loss": "mse", "penalty": lambda _: squares(model)},
        "closure in the loss": {"loss": lambda o, t: functional.mse_loss(o, t) + squares(model)},
    }[way]
    expected, _ = plain_loop(
        model, X, Y, lambda m, x, y: mse(m, x, y) + squares(m), optim.SGD, lr=0.1, steps=3
    )
    run = bk.train(model, X, Y, lr=0.1, steps=3, sharpness_every=3, sharpness_tol=1e-6, **options)
    assert_same_bits(run.network, expected)
    top = bk.sharpness(expected, X, Y, loss="mse", tol=1e-8).value + 2
    assert run.history.sharpness[3] == pytest.approx(top)
    assert run.history.edge_ratio[3] == pytest.approx(top / 20)
    assert all(part.grad is None for part in model.parameters())


@pytest.mark.parametrize("activation", [nn.ReLU, nn.Tanh])
def test_a_hook_on_a_weight_keeps_it_pruned(activation):
    def pruned():
        model, mask = mlp(activation(), outputs=1), torch.arange(4) % 2
        model[0].weight.data *= mask
        model[0].weight.register_hook(lambda slope: slope * mask)
        return model

    expected, _ = plain_loop(pruned, X, Y[:, 0], mse, optim.SGD, lr=0.1, steps=3)
    run = bk.train(pruned(), X, Y[:, 0], lr=0.1, steps=3, loss="mse", sharpness_every=1)
    assert_same_bits(run.network, expected)
    assert not run.network[0].weight[:, ::2].any()


def test_tied_memory_views_and_reentrant_checkpoints():
    def tied():
        again = Apply(lambda m, x: checkpoint(lambda h: h @ m.view, x, use_reentrant=True))
        model = mlp(nn.Tanh(), nn.Linear(6, 4, bias=False), again)
        model[2].weight = nn.Parameter(model[0].weight.t())
        again.view = model[0].weight.detach().t()
        return model

    model = tied()
    expected, _ = plain_loop(tied, X, Y, mse, optim.Adam, lr=0.1, steps=3)
    run = bk.train(model, X, Y, lr=0.1, steps=3, loss="mse", optimizer=optim.Adam, callback=id)
    assert_same_bits(run.network, expected)
    assert run.network[2].weight.data_ptr() == run.network[0].weight.data_ptr()
    assert_same_bits(model, tied())


class Sam(optim.Optimizer):
    """Its closure is for the point that it has climbed to, and may be for the first one too."""

    def __init__(self, parameters, lr, *, finds_gradient):
        super().__init__(parameters, {"lr": lr})
        self.inner, self.finds_gradient = optim.Adam(self.param_groups, lr), finds_gradient
        self.param_groups, self.climbs = self.inner.param_groups, {}

    @torch.no_grad()
    def step(self, closure):
        closure = torch.enable_grad()(closure)
        if self.finds_gradient:
            closure()
        for part in self.param_groups[0]["params"]:
            self.climbs[part] = 0.1 * part.grad + self.climbs.get(part, 0) / 2
            part.data += self.climbs[part]
        value = closure()
        for part, climb in self.climbs.items():
            part.data -= climb
        self.inner.step()
        return value


@pytest.mark.parametrize("finds_gradient", [False, True])
def test_sam_gives_the_plain_loop_s_bits_also_after_a_resume(finds_gradient, tmp_path):
    model, options = mlp(nn.BatchNorm1d(6), nn.Dropout(0.2)), {"lr": 0.05, "warmup": 5}
    make = functools.partial(Sam, finds_gradient=True)
    expected, _ = plain_loop(model, X, Y, mse, make, steps=6, **options)
    options["optimizer"] = functools.partial(Sam, finds_gradient=finds_gradient)
    for steps in (3, 6):
        run = bk.train(model, X, Y, steps=steps, loss="mse", checkpoint=tmp_path / "c", **options)
    assert_same_bits(run.network, expected)


def test_state_that_no_checkpoint_can_hold_is_refused_before_a_step(tmp_path):
    def make(parameters, lr):
        optimizer = optim.SGD(parameters, lr)
        optimizer.ticks = itertools.count()
        return optimizer

    seen = []
    with pytest.raises(bk.InputError, match="keeps a count, which a checkpoint cannot hold"):
        bk.train(
            mlp(),
            X,
            Y,
            lr=0.1,
            steps=9,
            optimizer=make,
            checkpoint=tmp_path / "c",
            callback=seen.append,
        )
    assert seen == []


def test_a_callback_sees_the_model_as_it_was_and_may_change_it():
    def watch(step):
        assert_same_bits(model[0], first[0])
        model[2].bias.data += 1

    model, first = mlp(), mlp()
    run = bk.train(model, X, Y, lr=0.1, steps=3, callback=watch)
    assert_same_bits(run.network, bk.train(first, X, Y, lr=0.1, steps=3).network)
    torch.testing.assert_close(model[2].bias, first[2].bias + 4)


def test_data_that_forward_writes_to():
    model, x = nn.Sequential(nn.SiLU(inplace=True), *mlp()), X.clone()
    expected, _ = plain_loop(
        model, X, Y, lambda m, x, y: mse(m, x.clone(), y), optim.SGD, lr=0.1, steps=3
    )
    assert_same_bits(bk.train(model, x, Y, lr=0.1, steps=3, loss="mse").network, expected)
    assert torch.equal(x, X)


def test_containers_frozen_layers_and_sgd_s_options():
    class Pair(nn.Sequential):
        def forward(self, first, second):
            return super().forward(first - second)

    model, options = Pair(*mlp()), {"momentum": 0.5, "nesterov": True, "weight_decay": 0.1}
    model[0].requires_grad_(False)
    same = {"lr": 0.1, "steps": 5, "batch_size": 8}
    make = functools.partial(optim.SGD, **options)
    expected, _ = plain_loop(nn.Sequential(*model), X, Y, mse, make, **same)
    inputs = {"first": X.numpy(), "second": 0 * X}
    run = bk.train(model, inputs, Y, loss=nn.MSELoss(), sharpness_every=5, **same, **options)
    assert_same_bits(run.network, expected)
    assert (type(run.network), run.threshold) == (Pair, bk.stability_threshold(0.1, **options))
    assert not run.network[0].weight.requires_grad


@pytest.mark.parametrize("loss", ["mse", "cross_entropy"])
def test_row_s_describes_the_model_after_s_updates(loss):
    y, seen = Y if loss == "mse" else CLASSES, []
    score = functional.mse_loss if loss == "mse" else functional.cross_entropy
    run = bk.train(
        mlp(nn.BatchNorm1d(6)), X, y, lr=0.1, steps=2, loss=loss, heldout=(X[:5] + 1, y[:5]),
        clean_labels=y.flip(0), errors_every=1, callback=seen.append,
    )  # fmt: skip
    kind = "mse" if loss == "mse" else "loss"
    for step in seen:
        network = step.network.eval()
        assert network[1].num_batches_tracked == step.step
        assert step.row[f"heldout_{kind}"] == pytest.approx(score(network(X[:5] + 1), y[:5]).item())
        assert step.row[f"clean_{kind}"] == pytest.approx(score(network(X), y.flip(0)).item())
        assert step.loss == pytest.approx(score(network.train()(X), y).item())
    assert [step.loss for step in seen] == run.history.loss.tolist()


@pytest.mark.parametrize(
    ("make", "loss"), [(optim.Adam, "mse"), (optim.SGD, "logistic"), (optim.Adagrad, "logistic")]
)
def test_a_two_layer_network_stays_on_the_kernels(make, loss, monkeypatch):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 512), nn.ReLU(), nn.Linear(512, 1)).double()
    x, calls, project = normal(1024, 4, seed=2), [], ops.project
    y = (x[:, 0] > 0).double()
    score = functional.mse_loss if loss == "mse" else functional.binary_cross_entropy_with_logits
    expected, _ = plain_loop(
        model, x, y, lambda m, x, y: score(m(x)[:, 0], y), make, lr=0.01, steps=3
    )
    monkeypatch.setattr(ops, "project", lambda *given: calls.append(0) or project(*given))
    run = bk.train(model, x, y, lr=0.01, steps=3, loss=loss, optimizer=make)
    assert len(calls) >= 4
    torch.testing.assert_close(run.network.state_dict(), expected.state_dict())


@pytest.mark.parametrize("options", [{}, {"optimizer": optim.Adam}], ids=["kernels", "torch"])
def test_a_two_layer_model_comes_back_as_its_own_class(options):
    class Own(nn.Sequential):
        pass

    model, seen = Own(*mlp(nn.ReLU(), outputs=1)), []
    model.note = "mine"
    expected, _ = plain_loop(
        model, X, Y[:, 0], mse, options.get("optimizer", optim.SGD), lr=0.1, steps=3
    )
    run = bk.train(model, X, Y[:, 0], lr=0.1, steps=3, loss="mse", callback=seen.append, **options)
    for network in (run.network, seen[-1].network):
        assert (type(network), network.note) == (Own, "mine")
        torch.testing.assert_close(network.state_dict(), expected.state_dict())


def test_a_model_that_flattens_comes_back_as_itself():
    model, images = nn.Sequential(nn.Flatten(), *mlp(nn.ReLU(), outputs=1)), X.view(22, 2, 2)
    expected, _ = plain_loop(model, images, Y[:, 0], mse, optim.SGD, lr=0.1, steps=3)
    run = bk.train(model, images, Y[:, 0], lr=0.1, steps=3, loss="mse")
    torch.testing.assert_close(run.network(images), expected(images))


def test_batch_statistics_on_many_rows_get_batch_sharpness_alone(monkeypatch):
    monkeypatch.setattr("beoskit.training.torch_stepper._ROWS_MEASURED_AT_ONCE", 11)
    options = {"lr": 0.1, "steps": 1, "batch_size": 8, "sharpness_every": 1}
    history = bk.train(mlp(nn.BatchNorm1d(6)), X, Y, **options).history
    assert history.batch_sharpness.notna().all()
    assert "sharpness" not in history
    found = bk.train(mlp(), X, Y, **options).history.sharpness[0]
    assert found == pytest.approx(bk.sharpness(mlp(), X, Y).value, rel=1e-3)


def test_a_model_that_barely_fits_never_meets_more_than_a_batch(monkeypatch):
    monkeypatch.setattr("beoskit.training.torch_stepper._BYTES_MEASURED_AT_ONCE", 1)
    model, sizes = mlp(), []
    model.register_forward_pre_hook(lambda _, given: sizes.append(len(given[0])))
    options = {"heldout": (-X, Y), "sharpness_every": 1}
    bk.train(model, X, Y, lr=0.1, steps=1, batch_size=8, **options)
    assert set(sizes) == {6, 8, 16}  # two batches are joined, to check that the rows do not mix


def test_the_caller_s_modes_change_nothing():
    model, options = mlp().float(), {"lr": 0.1, "steps": 2, "optimizer": optim.Adam}
    expected = bk.train(model, X, Y, **options).network
    for mode in (torch.no_grad(), torch.inference_mode(), torch.autocast("cpu", torch.bfloat16)):
        with mode:
            run = bk.train(model, X, Y, sharpness_every=1, heldout=(-X, Y), **options)
        assert_same_bits(run.network, expected)


def test_runs_that_go_wrong():
    with pytest.warns(bk.BeoskitWarning, match="diverged"):
        run = bk.train(mlp(nn.ReLU()), X, 1e3 * Y, lr=1e3, steps=99, sharpness_every=1)
    assert run.status == "diverged"
    assert np.isfinite(run.history.loss[:-1]).all()
    assert all(part.isfinite().all() for part in run.network.parameters())

    def sink(model):
        return 100 * model[0].bias.sum()

    with pytest.warns(bk.BeoskitWarning, match="become a constant"):
        assert bk.train(mlp(nn.ReLU()), X, Y, lr=0.1, steps=3, penalty=sink).collapsed
    assert not bk.train(mlp(), X, Y, lr=0.01, steps=30, loss=lambda o, _: o.mean() - 9).collapsed
    with pytest.warns(bk.BeoskitWarning, match="5 of the 5 held-out rows"):
        bk.train(mlp(), X, Y, lr=0.1, steps=1, heldout=(X[:5], Y[:5]))


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"optimizer": optim.AdamW}, "optimizer is AdamW but was Adam"),
        ({"optimizer": functools.partial(optim.Adam, eps=0.1)}, "eps of the optimizer's group 0"),
        ({"batch_size": 4}, "batch_size is 4 but was at its default"),
        ({"loss": lambda o, t: (o - t).abs().mean()}, "at the start, the loss is"),
        ({"penalty": lambda model: 1e-9 * model[0].bias.sum()}, "the penalty is .* but was 0"),
        ({"model": mlp(nn.ELU())}, "at the start"),
        ({"y": -Y}, "the training data differs"),
    ],
)
def test_a_checkpoint_of_another_run_is_refused(changed, message, tmp_path):
    options = {"model": mlp(), "x": X, "y": Y, "lr": 0.1, "steps": 2, "optimizer": optim.Adam}
    options |= {"loss": lambda o, t: (o - t).square().mean(), "checkpoint": tmp_path / "c"}
    bk.train(**options)
    with pytest.raises(bk.InputError, match=message):
        bk.train(**options | changed)


def test_a_checkpoint_of_a_layer_that_starts_out_the_same_is_refused(tmp_path):
    options = {"lr": 0.1, "steps": 2, "checkpoint": tmp_path / "c"}
    bk.train(mlp(nn.ReLU()), X, Y, **options)
    with pytest.raises(bk.InputError, match="layer '1' is ReLU6 but was ReLU"):
        bk.train(mlp(nn.ReLU6()), X, Y, **options)


def test_a_checkpoint_of_code_that_differs_only_once_trained_is_refused(tmp_path):
    def train(most):
        model = mlp(Apply(lambda _, x: x.clamp(0, most)))
        bk.train(model, X, Y + 30, lr=0.01, steps=20, checkpoint=tmp_path / "c")

    train(100)
    with pytest.raises(bk.InputError, match="at its last step, the loss is"):
        train(3)


def test_counters_outside_any_state_dict_are_resumed(tmp_path):
    class Slowing(optim.SGD):
        count = 0

        def step(self, closure):
            self.count += 1
            self.param_groups[0]["lr"] = 0.3 / self.count
            return super().step(closure)

    def fade(layer, x):
        layer.calls += 1
        return x.tanh() / layer.calls

    model = mlp(Apply(fade))
    model[1].calls = 0
    expected, _ = plain_loop(model, X, Y, mse, Slowing, lr=0.3, steps=6)
    options = {"lr": 0.3, "loss": "mse", "optimizer": Slowing, "checkpoint": tmp_path / "c"}
    for steps in (3, 6):
        run = bk.train(model, X, Y, steps=steps, **options)
    assert_same_bits(run.network, expected)


def test_threads_that_train_at_once_get_the_results_of_each_alone():
    def train(seed):
        options = {"optimizer": optim.Adam, "sharpness_every": 5, "seed": seed}
        return bk.train(models[seed % 2], X, Y, lr=0.05, steps=30, **options).history

    models = mlp(), mlp(nn.Dropout(), nn.Tanh())
    state = torch.get_rng_state()
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(train, range(8)))
    assert torch.equal(torch.get_rng_state(), state)
    assert all(history.equals(train(seed)) for seed, history in enumerate(together))


@pytest.mark.parametrize("model", [mlp(), mlp(nn.ReLU(), outputs=1)], ids=["torch", "kernels"])
def test_held_out_columns_are_matched_by_name(model):
    x = pd.DataFrame(X.numpy(), columns=list("abcd"))
    y = pd.DataFrame(Y.numpy(), columns=list("pqr")).iloc[:, : model[-1].out_features]

    def error(*heldout):
        return bk.train(model, x, y, lr=0.1, steps=0, heldout=heldout).history.heldout_mse[0]

    assert error(1 + x.iloc[:, ::-1], y.iloc[:, ::-1]) == error(1 + X, y.to_numpy())
    with pytest.raises(bk.InputError, match="no single column for 'a'"):
        error(x.rename(columns={"a": "z"}), y)


@pytest.mark.parametrize("loss", ["cross_entropy", nn.CrossEntropyLoss(), functional.cross_entropy])
@pytest.mark.parametrize("y", [CLASSES % 2, (CLASSES % 2).double(), 0 * CLASSES])
@pytest.mark.parametrize("model", [mlp(outputs=1), bk.TwoLayerReLU.random(4, 5, seed=0)])
def test_cross_entropy_of_one_output_is_refused(model, y, loss):
    with pytest.raises(bk.InputError, match="loss='logistic'"):
        bk.train(model, X, y, lr=0.1, steps=1, loss=loss)
    with pytest.raises(bk.InputError, match="loss='logistic'"):
        bk.sharpness(model, X, y, loss=loss)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"optimizer": optim.Adam(mlp().parameters())}, "such as torch.optim.Adam"),
        ({"optimizer": "adam"}, "such as torch.optim.Adam"),
        ({"optimizer": lambda *_, lr: None}, "must return"),
        ({"optimizer": lambda _, lr: optim.SGD(mlp().parameters(), lr)}, "that it is given"),
        ({"optimizer": optim.Adam, "momentum": 0.9}, "unexpected keyword argument 'momentum'"),
        ({"optimizer": optim.SparseAdam}, "optimizer failed after step 0"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"statistic": "batch"}, "needs training in batches"),
        ({"statistic": "top"}, "statistic must be one of"),
        ({"penalty": 0.1}, "penalty must be a function"),
        ({"heldout": (X[:, :2], Y)}, "heldout data does not suit"),
        ({"heldout": (X / 0, Y)}, "In heldout: x has"),
        ({"clean_labels": Y[:3]}, "In clean_labels"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(bk.InputError, match=message):
        bk.train(mlp(), X, Y, lr=0.1, steps=1, **options)


def test_a_screen_changes_no_bit_of_another_optimizer_s_run(monkeypatch):
    x, start = normal(1024, 16, seed=2).float(), bk.TwoLayerReLU.random(16, 512, seed=0)
    made, prepare = [], screen.Screen.prepare

    def watched(self, *arguments):
        prepare(self, *arguments)
        made.append(self.memory is not None)

    def trained():
        return bk.train(start, x, x[:, 0], lr=0.01, steps=8, optimizer=optim.Adam).network

    monkeypatch.setattr(screen.Screen, "prepare", watched)
    with_screen = trained()
    assert made[-1]
    monkeypatch.setattr(screen, "_MOST_BYTES", 0)
    assert_same_bits(trained(), with_screen)
    expected, _ = plain_loop(start.to_sequential(), x, x[:, :1], mse, optim.Adam, lr=0.01, steps=8)
    torch.testing.assert_close(with_screen.predict(x), expected(x)[:, 0], rtol=0, atol=1e-3)
