"""The models, optimisers and classes of a sweep's cells, against plain torch."""

import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_iris
from torch import nn, optim

import beoskit as bk
from beoskit._base.formats import migrated
from beoskit.experiments.sweeps.cell_training import run_cell
from beoskit.experiments.sweeps.data import draw
from beoskit.experiments.sweeps.measures import measure_fit, measure_neurons
from beoskit.experiments.sweeps.models import ACTIVATIONS, initial_model
from beoskit.experiments.sweeps.spec import read_spec

TINY = {"distribution": "ball", "n": 20, "d": 3, "width": 8, "lr": 0.05, "steps": 6, "fresh": 50}


def only_cell(spec):
    plan = read_spec(spec)
    (cell,) = plan.cells
    return cell, plan.files.get(cell.file_digest)


def row_of(spec, device="cpu", threads=1):
    row = run_cell(*only_cell(spec), device, threads)
    assert row["status"] == "completed", row["error"]
    return row


def trained_by_hand(spec, make_optimizer, loss_of, outputs=1):
    cell, rows = only_cell(spec)
    points, labels = draw(cell, rows)
    x, y = points[: cell.n], torch.from_numpy(labels.noisy).float()
    model = initial_model(cell, outputs)
    optimizer = make_optimizer(model.parameters(), lr=cell.lr)
    for _ in range(cell.steps):
        optimizer.zero_grad()
        loss_of(model(x), y).backward()
        optimizer.step()
    return model.requires_grad_(False), points, y, labels


@pytest.mark.parametrize(
    ("settings", "make_optimizer"),
    [
        ({"momentum": 0.5}, partial(optim.SGD, momentum=0.5)),
        ({"optimizer": "nesterov"}, partial(optim.SGD, momentum=0.9, nesterov=True)),
        ({"optimizer": "nesterov", "momentum": 0}, optim.SGD),
        ({"optimizer": "rmsprop", "momentum": 0.3}, partial(optim.RMSprop, momentum=0.3)),
        ({"optimizer": "adam", "weight_decay": 0.5}, partial(optim.Adam, weight_decay=0.5)),
        ({"optimizer": "adam", "momentum": 0.2}, partial(optim.Adam, betas=(0.2, 0.999))),
        ({"optimizer": "adamw"}, optim.Adam),
        ({"optimizer": "adamw", "weight_decay": 0.5}, partial(optim.AdamW, weight_decay=0.5)),
        ({"hidden_layers": 3, "activation": "tanh", "init": "kaiming"}, optim.SGD),
    ],
)
def test_a_cell_is_what_a_plain_loop_gives(settings, make_optimizer):
    spec, mse = TINY | {"loss": "mse"} | settings, nn.functional.mse_loss
    model, points, y, labels = trained_by_hand(spec, make_optimizer, mse)
    errors = np.square(model(points).numpy() - labels.clean)
    train_mse = mse(model(points[:20]), y).item()
    expected = [train_mse, train_mse, errors[:20].mean(), errors[20:].mean() + 1]
    row = row_of(spec)
    found = [row[name] for name in ("train_loss", "train_mse", "clean_mse", "fresh_mse")]
    assert found == pytest.approx(expected, rel=2e-5)
    assert row["edge_ratio"] > 0


def test_the_edge_ratio_counts_momentum_and_weight_decay(device):
    settings = {"momentum": 0.5, "weight_decay": 0.7, "hidden_layers": 2, "activation": "gelu"}
    row = row_of(TINY | settings, str(device))
    assert row["edge_ratio"] == pytest.approx((row["sharpness"] + 0.7) / (3 / 0.05), rel=0.01)
    assert np.isnan(row["path_norm"])


def test_the_edge_ratio_of_a_released_cell_is_worked_out():
    row = row_of(TINY | {"warmup": 20, "weight_decay": 0.7})
    assert migrated("cell", 1, dict(row))["edge_ratio"] == pytest.approx(
        row["edge_ratio"], rel=0.01
    )


def test_minibatches():
    full, whole, small, again = (
        row_of(TINY | {"batch_size": size}, threads=threads)
        for size, threads in [("full", 1), (99, 1), (5, 1), (5, 2)]
    )
    assert full["gap"] == whole["gap"] != small["gap"] == again["gap"]
    assert small["train_loss"] == pytest.approx(small["train_mse"] / 2)
    assert full["edge_ratio"] == whole["edge_ratio"] != small["edge_ratio"] == again["edge_ratio"]


def test_the_mean_distance_to_the_hull():
    expected = bk.hull_distance(bk.Ball(3).sample(20, seed=0)).value.mean().item()
    assert row_of(TINY | {"distance": True})["mean_distance"] == pytest.approx(expected)
    assert row_of(TINY | {"distance": True, "n": 1})["mean_distance"] is None


def test_the_default_network_is_the_library_s():
    found = bk.TwoLayerReLU.from_sequential(initial_model(only_cell(TINY | {"seeds": [4]})[0], 1))
    expected = bk.TwoLayerReLU.random(3, 8, seed=4)
    torch.testing.assert_close(found.state_dict(), expected.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(("init", "weight", "bias"), [("linear", 1 / 3, 1 / 3), ("kaiming", 2, 0)])
def test_the_variances_of_an_initialisation(init, weight, bias):
    spec = TINY | {"d": 50, "width": 400, "hidden_layers": 2, "init": init, "init_scale": 3}
    before = torch.get_rng_state()
    layers = initial_model(only_cell(spec)[0], 300)[::2]
    assert [layer.weight.shape for layer in layers] == [(400, 50), (400, 400), (300, 400)]
    for layer in layers:
        found = [p.square().mean().item() * layer.in_features / 9 for p in layer.parameters()]
        assert found == [pytest.approx(weight, rel=0.03), pytest.approx(bias, rel=0.15)]
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_neuron_is_dead_where_its_activation_is_flat(activation):
    model = initial_model(only_cell(TINY | {"d": 1, "width": 4, "activation": activation})[0], 2)
    model[0].weight.data[:] = 1
    model[0].bias.data = torch.tensor([0.0, 0.0, -20, -40])
    with torch.no_grad():
        found = measure_neurons(model, torch.tensor([[0.5], [-10.0]]).repeat(1500, 1))
    assert (found["dead_share"], found["mean_activation_rate"]) == (0.5, 0.25)


@pytest.fixture
def iris(tmp_path):
    data = load_iris(as_frame=True)
    data.data.assign(kind=data.target_names[data.target]).to_csv(tmp_path / "i.csv", index=False)
    spec = {"file": str(tmp_path / "i.csv"), "target": "kind", "teacher": "classes"}
    return spec | {"n": 90, "width": 16, "lr": 1.0, "steps": 30}


@pytest.mark.parametrize(
    ("settings", "outputs", "loss_of", "as_probabilities"),
    [
        ({}, 3, nn.functional.cross_entropy, lambda out: out.softmax(1)),
        ({"loss": "mse"}, 3, nn.functional.mse_loss, lambda out: out),
        (
            {"loss": "logistic", "read": {"positive": "setosa"}},
            1,
            lambda out, y: nn.functional.binary_cross_entropy_with_logits(out, y[:, 1:]),
            lambda out: torch.cat([0 * out, out], 1).softmax(1),
        ),
    ],
    ids=["cross_entropy", "one-hot", "logistic"],
)
def test_a_file_s_classes(iris, settings, outputs, loss_of, as_probabilities):
    spec = iris | {"lr": 0.3} | settings
    model, points, _, labels = trained_by_hand(spec, optim.SGD, loss_of, outputs)
    predicted = as_probabilities(model(points)).numpy()
    errors = np.square(predicted - labels.clean).sum(1)
    right = predicted.argmax(1) == labels.clean.argmax(1)
    row = row_of(spec)
    assert [row["gap"], row["train_accuracy"], row["fresh_accuracy"]] == pytest.approx(
        [abs(errors[90:].mean() - errors[:90].mean()), right[:90].mean(), right[90:].mean()],
        rel=1e-3,
    )
    assert row["fresh_accuracy"] > 0.75


def test_noise_in_classes(iris):
    cell, rows = only_cell(iris | {"noise": 0.6})
    points, labels = draw(cell, rows)
    assert (labels.noisy != labels.clean[:90]).any(1).mean() == pytest.approx(0.4, abs=0.12)

    model = initial_model(cell, 3).requires_grad_(False)
    to_each_class = np.square(model(points[90:]).softmax(1).numpy()[:, None] - np.eye(3)).sum(2)
    expected = 0.4 * to_each_class[labels.clean[90:] == 1].mean() + 0.6 * to_each_class.mean()
    found = measure_fit(cell, model, points, labels)
    assert found["fresh_mse"] == pytest.approx(expected, rel=1e-5)


def classes_in(tmp_path, column, **more):
    pd.DataFrame({"a": np.sqrt(range(len(column))), "y": column}).to_csv(
        tmp_path / "t.csv", index=False
    )
    spec = {"file": str(tmp_path / "t.csv"), "target": "y", "teacher": "classes"}
    return only_cell(spec | {"n": 1, "lr": 1, "steps": 1} | more)[1].y.tolist()


@pytest.mark.parametrize(
    ("column", "more", "expected"),
    [
        (["None", "Mild", "Severe", "mild "], {}, [1, 0, 2, 0]),
        ([10, 2, -1, 2], {}, [2, 1, 0, 1]),
        (["b", "", "c", "d"], {}, [0, 1, 2]),
        ([3, 1, 2, 1], {"read": {"positive": 1}}, [0, 1, 0, 1]),
    ],
)
def test_classes_are_numbered_in_order(tmp_path, column, more, expected):
    assert classes_in(tmp_path, column * 2, **more) == expected * 2


def test_a_slip_in_a_label_is_not_a_class_in_silence(tmp_path):
    with pytest.warns(bk.BeoskitWarning, match=r"only one row: 'cat\.'\.$"):
        classes_in(tmp_path, ["cat", "dog", "N/A"] * 2 + ["cat."])


@pytest.mark.parametrize(
    ("column", "more", "message"),
    [
        (np.linspace(0, 1, 30), {}, "the number of different values is 30"),
        (["a"] * 4, {}, "the number of different values is 1"),
        ([1, "1o", 2, 3], {}, "row 3"),
        (list("abcabc"), {"loss": "logistic"}, "needs two classes"),
        (list("abcabc"), {"noise": 2}, "the share of labels"),
        (list("abca"), {"teacher": "target"}, "Give teacher = 'classes'"),
    ],
)
def test_what_cannot_be_learnt_as_classes(tmp_path, column, more, message):
    with pytest.raises(bk.InputError, match=re.escape(message)):
        classes_in(tmp_path, column, **more)


def test_settings_that_follow_the_teacher_and_the_optimiser(iris):
    spec = iris | {"teacher": ["linear", "classes"], "signal": [1, 2], "optimizer": ["sgd", "adam"]}
    found = [(c.signal, c.noise, c.loss, c.momentum) for c in read_spec(spec).cells]
    assert found == [
        *((signal, 1, "half_mse", momentum) for signal in (1, 2) for momentum in (0, 0.9)),
        *((None, 0, "cross_entropy", momentum) for momentum in (0, 0.9)),
    ]


@pytest.mark.parametrize(
    ("rule", "plain_lr"), [({}, 0.3), ({"momentum": 0.5}, 0.2), ({"weight_decay": 5 / 3}, 0.4)]
)
def test_the_worst_case_has_the_threshold_of_the_cell_s_descent(rule, plain_lr):
    spec = TINY | rule | {"d": 1, "lr": 0.3, "worst_case": True}
    points, labels = draw(*only_cell(spec))
    x, y = points[:20], torch.from_numpy(labels.noisy)[:, 0]
    network, row = bk.worst_stable(x, y, lr=plain_lr), row_of(spec)
    train = (network.predict(x) - y).square().mean().item()
    outputs, most = network.predict(points[20:]).numpy(), y.abs().max().item()
    raw, fresh = ((f - labels.clean[20:, 0]) ** 2 for f in (outputs, outputs.clip(-most, most)))
    assert row["worst_fresh_mse"] == pytest.approx(raw.mean() + 1, rel=0.02)
    assert row["worst_train_mse"] == pytest.approx(train, rel=0.01)
    assert row["worst_gap"] == pytest.approx(fresh.mean() + 1 - train, rel=0.02)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"optimizer": "adam"}, "worst_case needs one hidden ReLU layer"),
        ({"n": 4001}, "at most 4,000 rows"),
        ({"lr": 2.5}, "No network is stable"),
    ],
)
def test_a_worst_case_that_cannot_be_found_is_refused_before_any_cell(change, words):
    with pytest.raises(bk.InputError, match=words):
        read_spec(TINY | change | {"worst_case": True})


def test_a_sweep_fits_and_draws_the_worst_case_s_slope(tmp_path):
    spec = TINY | {"d": 1, "lr": 0.4, "n": [20, 80], "seeds": 2, "worst_case": True}
    result = bk.sweep(spec, out=tmp_path, jobs=1)
    small, large = result.cells.groupby("n").worst_gap.mean()
    slope = result.slopes.worst_gap_slope.item()
    assert slope == pytest.approx(np.log(large / small) / np.log(4))
    assert f"network&#39;s is {slope:.2f}" in (tmp_path / "report.html").read_text("utf-8")
