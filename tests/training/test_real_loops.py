"""What the monitor learns from the real steps of a loop."""

import copy
import io
import math
import pickle

import pytest
import torch
from matplotlib.figure import Figure
from torch import nn, optim
from torch.nn.functional import mse_loss
from torch.nn.utils import clip_grad_norm_, parameters_to_vector
from torch.utils.data import DataLoader, TensorDataset

import beoskit as bk
from support.problems import normal

X, Y = normal(24, 3, seed=0), normal(24, 2, seed=1)
needs_muon = pytest.mark.skipif(not hasattr(optim, "Muon"), reason="needs torch 2.9")


def network(*middle):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 8), nn.Tanh(), *middle, nn.Linear(8, 2)).double()


def watch(model, optimizer, **options):
    return bk.SharpnessMonitor(
        model, X, Y, **{"loss": "mse", "optimizer": optimizer, "every": 5} | options
    )


def run(model, optimizer, monitor, steps, *, clip=math.inf, rows=lambda _: slice(None), scale=1):
    for step in range(steps):
        model.zero_grad()
        (scale * mse_loss(model(X[rows(step)]), Y[rows(step)])).backward()
        clip_grad_norm_(model.parameters(), clip)
        for each in optimizer if isinstance(optimizer, list) else [optimizer]:
            each.step()
        monitor.step()
    return monitor.history


def gradient(model):
    return parameters_to_vector(torch.autograd.grad(mse_loss(model(X), Y), model.parameters()))


def shuffled(_):
    return torch.randperm(24)[:8]


def thirds(step):
    return slice(step % 3, None, 3)


@pytest.mark.parametrize(("kind", "lr"), [(optim.SGD, 3.0), (optim.Adam, 0.3)])
def test_clipping_scales_the_hessian_in_a_loop_and_in_train(kind, lr):
    model = network()
    trained = bk.train(
        model, X, Y, loss="mse", optimizer=kind, lr=lr, steps=10, clip=0.05, sharpness_every=5
    )
    optimizer = kind(model.parameters(), lr=lr)
    row = run(model, optimizer, watch(model, optimizer), 10, clip=0.05).iloc[-1]
    unclipped, share = watch(model, optimizer).history.edge_ratio[0], 0.05 / gradient(model).norm()
    assert share < 0.5
    assert row.edge_ratio == pytest.approx(share.item() * unclipped, rel=5e-3)
    assert row.edge_ratio == pytest.approx(trained.history.edge_ratio[10], rel=5e-3)


def test_stable_descent_that_clips_heavily_reads_about_one():
    options = {"lr": 3, "steps": 1500, "clip": 0.1, "sharpness_every": 25}
    late = bk.train(network(), X, Y, loss="mse", **options).history[750:]
    assert (late.sharpness * 3 / 2).median() > 2
    assert late.edge_ratio.median() == pytest.approx(1, abs=0.25)


def test_clipped_minibatches_agree_with_train():
    model, clip = network(), 0.02
    optimizer = optim.SGD(model.parameters(), lr=0.5)
    monitor = watch(model, optimizer, train_batch_size=8)
    start, row = run(model, optimizer, monitor, 5, clip=clip, rows=thirds).itertuples()
    assert math.isnan(start.edge_ratio)
    options = {"lr": 0.5, "steps": 0, "sharpness_every": 1, "batch_size": 8, "seed": 5}
    clipped, plain = (
        bk.train(model, X, Y, loss="mse", clip=c, **options).history for c in (clip, None)
    )
    assert row.edge_ratio == pytest.approx(clipped.edge_ratio[0], rel=1e-3)
    assert row.edge_ratio < plain.edge_ratio[0] / 10


@pytest.mark.parametrize("size", [None, "full", 8])
def test_clipping_by_value_has_no_ratio_while_it_acts(size):
    model = network()
    optimizer = optim.SGD(model.parameters(), lr=0.1)
    clipping = optimizer.register_step_pre_hook(
        lambda *_: nn.utils.clip_grad_value_(model.parameters(), 0.01)
    )
    monitor = watch(model, optimizer, train_batch_size=size)
    rows = thirds if size == 8 else lambda _: slice(None)
    assert "edge_ratio" not in run(model, optimizer, monitor, 10, rows=rows)
    assert "by value" in monitor.why_no_ratio
    clipping.remove()
    last = run(model, optimizer, monitor, 5, rows=rows).iloc[-1]
    assert last.edge_ratio == pytest.approx(last.get("batch_sharpness", last.sharpness) / 20)


@pytest.mark.parametrize("order", [1, math.inf])
def test_minibatches_clipped_in_another_norm_have_no_ratio(order):
    model = network()
    optimizer = optim.SGD(model.parameters(), lr=0.1)

    def clip(*_):
        clip_grad_norm_(model.parameters(), 0.01, order)

    optimizer.register_step_pre_hook(clip)
    monitor = watch(model, optimizer, train_batch_size=8)
    assert "edge_ratio" not in run(model, optimizer, monitor, 10, rows=shuffled)
    assert f"clipping in the {order}-norm" in monitor.why_no_ratio


def test_a_block_of_clipped_minibatches_is_shortened_as_the_whole_is():
    def ratio(clip, rate):
        model = network()
        optimizer = optim.SGD(model.parameters(), lr=rate)
        objective = bk.Objective(
            model, [(X, Y)] * 2, loss=lambda m, b: mse_loss(m(b[0]), b[1]), parameters="0.bias"
        )
        options = {"optimizer": optimizer, "every": 5, "train_batch_size": 24}
        history = run(model, optimizer, bk.SharpnessMonitor(objective, **options), 5, clip=clip)
        block, whole = model[0].bias.grad.norm(), gradient(model).norm()
        assert block < clip / 2
        return history.edge_ratio.iloc[-1], whole.item()

    # Clipping to a tenth is a step size of a tenth, while the gradient hardly changes.
    unclipped, length = ratio(math.inf, 1e-3)
    assert ratio(length / 10, 1e-2)[0] == pytest.approx(unclipped, rel=0.02)


@pytest.mark.parametrize("scale", [0.5, 2])
def test_another_scale_of_the_loss_is_not_clipping(scale):
    model = network()
    monitor = watch(model, optimizer := optim.SGD(model.parameters(), lr=0.1))
    assert "edge_ratio" not in run(model, optimizer, monitor, 10, scale=scale)
    assert f"given {scale} times the gradient" in monitor.why_no_ratio


@pytest.mark.parametrize("middle", [[], [nn.Dropout(0.2)]])
def test_minibatches_of_unknown_size_are_an_error_at_once(middle):
    model = network(*middle)
    monitor = watch(model, optimizer := optim.SGD(model.parameters(), lr=0.1))
    with pytest.raises(bk.InputError, match="train_batch_size"):
        run(model, optimizer, monitor, 1 + len(middle), rows=thirds)


@pytest.mark.parametrize("form", ["loader", "objective"])
def test_the_size_of_minibatches_comes_from_the_data_s_own(form):
    def history(rows, **options):
        model, loader = network(), DataLoader(TensorDataset(X, Y), batch_size=8)
        options |= {"optimizer": optim.SGD(model.parameters(), lr=0.1), "every": 5}
        if form == "loader":
            monitor = bk.SharpnessMonitor(model, loader, loss="mse", **options)
        else:
            objective = bk.Objective(model, loader, loss=lambda m, b: mse_loss(m(b[0]), b[1]))
            monitor = bk.SharpnessMonitor(objective, **options)
        return run(model, options["optimizer"], monitor, 5, rows=rows)

    found = history(thirds)
    assert math.isnan(found.edge_ratio[0])
    assert found.edge_ratio[1] == history(thirds, train_batch_size=8).edge_ratio[1]
    assert found.edge_ratio[1] == pytest.approx(found.batch_sharpness[1] / 20)
    assert "batch_sharpness" not in history(lambda _: slice(None))


@pytest.mark.parametrize(
    "options", [{"statistic": "sharpness", "train_batch_size": 8}, {"train_batch_size": 100}]
)
def test_minibatches_are_never_held_to_the_full_batch_limit(options):
    model = network()
    monitor = watch(model, optimizer := optim.SGD(model.parameters(), lr=0.1), **options)
    assert "edge_ratio" not in run(model, optimizer, monitor, 5, rows=thirds)
    assert "batch" in monitor.why_no_ratio


def test_dropout_is_off_and_batch_statistics_are_on_as_in_train():
    model = network(nn.BatchNorm1d(8), nn.Dropout(0.3))
    trained = bk.train(model, X, Y, loss="mse", lr=0.2, steps=5, sharpness_every=5, seed=3)
    monitor = watch(model, optimizer := optim.SGD(model.parameters(), lr=0.2))
    torch.manual_seed(3)
    history = run(model, optimizer, monitor, 5)
    model[3].eval()
    assert history.sharpness[1] == pytest.approx(
        bk.sharpness(model, X, Y, loss="mse").value, rel=1e-3
    )
    columns = ["edge_ratio", "bounce"]
    assert history[columns].iloc[1].tolist() == pytest.approx(
        trained.history[columns].iloc[5].tolist()
    )


def test_a_wrapper_is_seen_through():
    accelerate = pytest.importorskip("accelerate", exc_type=ImportError)

    def history(wrap):
        model = network()
        optimizer = wrap(optim.Adam(model.parameters(), lr=0.01))
        return run(model, optimizer, watch(model, optimizer), 10)

    wrapped = history(accelerate.Accelerator(cpu=True).prepare_optimizer)
    assert wrapped.equals(history(lambda optimizer: optimizer))
    assert wrapped.edge_ratio[1:].notna().all()


def test_gradients_that_a_closure_finds_are_seen():
    model = network()
    monitor = watch(model, optimizer := optim.SGD(model.parameters(), lr=0.1), every=1)

    def closure():
        model.zero_grad()
        mse_loss(model(X), Y).backward()
        clip_grad_norm_(model.parameters(), 0.01)

    for step in (lambda: optimizer.step(closure), lambda: optimizer.step(closure=closure)):
        step()
        monitor.step()
        assert monitor.latest["threshold"] == pytest.approx(
            2000 * gradient(model).norm().item(), rel=1e-3
        )


class Signed(optim.SGD):
    def step(self, closure=None):
        for part in self.param_groups[0]["params"]:
            part.grad.sign_()
        super().step()


class Cautious(optim.Adam):
    @torch.no_grad()
    def step(self, closure=None):
        parts = self.param_groups[0]["params"]
        before = [part.clone() for part in parts]
        super().step()
        for part, old in zip(parts, before, strict=True):
            part.lerp_(old, 0.1)


class Counting(optim.AdamW):
    def step(self, closure=None):
        self.count = getattr(self, "count", 0) + 1
        return super().step(closure)


@pytest.mark.parametrize("kind", [Signed, Cautious, Counting])
def test_a_subclass_has_a_ratio_only_if_it_makes_its_parent_s_update(kind):
    model = network()
    optim.SGD(model.parameters()), optim.Adam(model.parameters())  # so that their steps call hooks
    trained = bk.train(
        model, X, Y, loss="mse", optimizer=kind, lr=0.01, steps=10, sharpness_every=5
    )
    monitor = watch(model, optimizer := kind(model.parameters(), lr=0.01))
    for result, history in [
        (monitor, run(model, optimizer, monitor, 10)),
        (trained, trained.history),
    ]:
        assert ("edge_ratio" in history) == ("threshold" in history) == (kind is Counting)
        assert (result.why_no_ratio is None) == (kind is Counting)
        assert history.bounce.iloc[-1] < 0.5


def test_several_optimizers_are_as_groups_of_one():
    def ratios(make):
        model = network()
        optimizer = make(
            [
                {"params": model[0].parameters(), "lr": 0.3},
                {"params": model[2].parameters(), "lr": 0.1},
            ]
        )
        return run(model, optimizer, watch(model, optimizer), 5).edge_ratio.tolist()

    assert ratios(lambda groups: [optim.SGD([group]) for group in groups]) == ratios(optim.SGD)


@needs_muon
def test_muon_with_adamw_has_a_bounce_and_a_norm_sharpness():
    model = network()
    matrices, biases = ([p for p in model.parameters() if p.ndim == axes] for axes in (2, 1))
    monitor = watch(model, both := [optim.Muon(matrices, lr=0.02), optim.AdamW(biases)])
    row = run(model, both, monitor, 5).iloc[-1]
    assert monitor.why_no_ratio == "No limit of stability is known for Muon."
    assert list(row.index) == ["step", "sharpness", "loss", "bounce", "norm_sharpness"]
    assert row.sharpness == pytest.approx(bk.sharpness(model, X, Y, loss="mse").value, rel=1e-3)
    objective = bk.Objective(model, [X], loss=lambda m, x: mse_loss(m(x), Y), parameters=matrices)
    assert row.norm_sharpness == pytest.approx(
        bk.norm_sharpness(objective, norm="spectral").value, rel=0.1
    )
    assert monitor.plot(Figure().subplots()).get_ylabel() == "Bounce"


def test_the_bounce_is_its_definition():
    model, seen = network(), []
    monitor = watch(model, optimizer := optim.Adagrad(model.parameters(), lr=0.5))
    for _ in range(5):
        seen.append(
            (mse_loss(model(X), Y), gradient(model), parameters_to_vector(model.parameters()))
        )
        run(model, optimizer, monitor, 1)
    points = [*(point for *_, point in seen), parameters_to_vector(model.parameters())]
    promised = sum(seen[t][1] @ (points[t] - points[t + 1]) for t in range(1, 5))
    expected = 1 + (mse_loss(model(X), Y) - seen[1][0]) / promised
    assert monitor.latest["bounce"] == pytest.approx(expected.item())


@pytest.mark.parametrize("kind", [optim.SGD, optim.NAdam, optim.Adagrad])
def test_the_bounce_is_zero_for_small_steps_and_one_at_the_edge(kind):
    def late(lr, steps):
        found = bk.train(
            network(), X, Y, loss="mse", optimizer=kind, lr=lr, steps=steps, sharpness_every=25
        )
        return found.history.bounce[steps // 2 :].median()

    assert abs(late(1e-4, 50)) < 0.01
    assert late({optim.NAdam: 0.05}.get(kind, 0.6), 400) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("rule", [{}, {"clip": 0.05}, {"momentum": 0.5}, {"weight_decay": 0.1}])
def test_the_kernels_bounce_is_that_of_torch_s_steps(rule):
    start = bk.TwoLayerReLU.random(3, 8, seed=0, dtype=X.dtype)
    options = {"lr": 0.5, "steps": 14, "warmup": 12, "sharpness_every": 7, **rule}
    fused, plain = (bk.train(start, X, Y[:, 0], optimizer=o, **options) for o in (None, optim.SGD))
    assert fused.history.bounce[[7, 14]].tolist() == pytest.approx(
        plain.history.bounce[[7, 14]].tolist(), rel=1e-4
    )


class Spectral(nn.Module):
    """Its loss has the Hessian `shift` I + ½ vec(I) vec(I)ᵀ."""

    def __init__(self):
        super().__init__()
        self.w = nn.Parameter(normal(2, 2, seed=0))


@pytest.mark.parametrize(
    ("norm", "shift", "expected"),
    [("spectral", 0.1, 2.2), ("max", 0.1, 2.4), ("spectral", -0.8, 0.4), ("max", -2, 0)],
)
def test_norm_sharpness(norm, shift, expected):
    def loss(model, _):
        return shift * model.w.square().sum() / 2 + model.w.trace() ** 2 / 4

    objective = bk.Objective(Spectral(), [X], loss=loss)
    found = bk.norm_sharpness(objective, norm=norm, tol=1e-6)
    assert found.value == pytest.approx(expected, rel=1e-3)
    assert found.direction @ (bk.Hessian(objective) @ found.direction) == pytest.approx(found.value)
    size = found.direction.abs().max() if norm == "max" else found.direction.view(2, 2).svd().S[0]
    assert size <= 1 + 1e-12


@pytest.mark.parametrize("stop", [3, 4, 5])
@pytest.mark.parametrize("how", ["state_dict", "pickle"])
def test_a_resumed_monitor_goes_on(stop, how):
    def started():
        model = network()
        optimizer = optim.Adam(model.parameters(), lr=0.05)
        return model, optimizer, watch(model, optimizer)

    expected, parts = run(*started(), 12, clip=0.05), started()
    run(*parts, stop, clip=0.05)
    if how == "pickle":
        resumed = pickle.loads(pickle.dumps(parts))
    else:
        torch.save([part.state_dict() for part in parts], file := io.BytesIO())
        states, resumed = torch.load(io.BytesIO(file.getvalue()), weights_only=True), started()
        for part, state in reversed(list(zip(resumed, states, strict=True))):
            part.load_state_dict(state)
    assert run(*resumed, 12 - stop, clip=0.05).equals(expected)


def test_a_monitor_that_was_pickled_alone_says_so():
    model = network()
    monitor = watch(model, optimizer := optim.SGD(model.parameters()))
    run(model, optimizer, monitor, 3)
    monitor = pickle.loads(pickle.dumps(monitor))
    with pytest.raises(bk.InputError, match="state_dict"):
        run(model, optimizer, monitor, 5)


def test_its_hooks_go_with_it_and_do_not_travel():
    model = network()
    monitor = watch(model, optimizer := optim.SGD(model.parameters()))
    assert not copy.deepcopy(optimizer)._optimizer_step_pre_hooks
    assert optimizer._optimizer_step_pre_hooks
    del monitor
    assert not optimizer._optimizer_step_pre_hooks


def test_the_share_of_the_time(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("beoskit.training.monitor.time.perf_counter", lambda: now[0])

    def slow_loss(outputs, y):
        now[0] += 1
        return mse_loss(outputs, y)

    monitor = watch(network(), None, loss=slow_loss)
    now[0] *= 4
    monitor.step()
    assert monitor.time_share == 0.25
