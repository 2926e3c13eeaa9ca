import copy
import math

import pytest
import torch
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import beoskit as bk
from support import reference
from support.problems import normal, random_problem

X, Y = normal(20, 3, seed=0), normal(20, 1, seed=1)


def update(model, optimizer, x=X, y=Y):
    optimizer.zero_grad()
    nn.functional.mse_loss(model(x).view_as(y), y).backward()
    optimizer.step()


@pytest.mark.parametrize("activation", [nn.ReLU, nn.Tanh])
def test_it_changes_nothing_about_the_training(activation):
    def train(watched):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(3, 5), activation(), nn.Linear(5, 1)).double()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.5)
        loader = DataLoader(TensorDataset(X, Y), batch_size=7, shuffle=True)
        monitor = watched and bk.SharpnessMonitor(model, loader, loss="mse", every=1)
        for x, y in [batch for _ in range(2) for batch in loader]:
            update(model, optimizer, x, y)
            if watched:
                assert monitor.step() == pytest.approx(
                    bk.sharpness(model, X, Y, loss="mse").value, rel=1e-3
                )
        return (
            model.state_dict(),
            [p.grad for p in model.parameters()],
            torch.get_rng_state(),
            model.training,
        )

    torch.testing.assert_close(train(True), train(False), rtol=0, atol=0)


def test_it_follows_the_schedule_and_agrees_with_train(device):
    network, x, y = random_problem(20, 3, 5, device=device)
    run = bk.train(
        network, x, y, lr=0.1, steps=5, loss="mse", momentum=0.5, sharpness_every=4, top_k=2
    )
    optimizer = torch.optim.SGD(network.parameters(), lr=0.1, momentum=0.5)
    monitor = bk.SharpnessMonitor(network, x, y, loss="mse", optimizer=optimizer, every=4, top_k=2)
    for step in range(1, 6):
        update(network, optimizer, x, y)
        optimizer.param_groups[0]["lr"] = 0.05 if step == 5 else 0.1
        monitor.step()
    history = monitor.history
    assert (history.step.tolist(), history.threshold.tolist()) == ([0, 1, 4, 5], [30, 30, 30, 60])
    for column in ("sharpness", "eigenvalue_2"):
        assert history[column].tolist() == pytest.approx(
            run.history[column].dropna().tolist(), rel=1e-4
        )
    second = 2 * torch.linalg.eigvalsh(reference.hessian(network, x, y))[-2].item()
    assert history.eigenvalue_2.iloc[-1] == pytest.approx(second, rel=1e-3)
    assert len(monitor.plot(Figure().subplots()).lines) == 3


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"momentum": 0.5},
        {"momentum": 0.5, "nesterov": True},
        {"momentum": 0.5, "dampening": 0.3},
        {"weight_decay": 3},
    ],
)
def test_the_threshold_is_where_a_quadratic_starts_to_diverge(options):
    def size_after_training(share):
        model = nn.Linear(1, 1, bias=False).double()
        nn.init.ones_(model.weight)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1, **options)
        monitor = bk.SharpnessMonitor(model, X[:, :1], Y, loss="mse", optimizer=optimizer)
        x = X.new_tensor([[share * monitor.history.threshold[0] / 2]]).sqrt()
        for _ in range(600):
            update(model, optimizer, x, 0 * x)
        return model.weight.abs().item()

    assert size_after_training(0.99) < 1e-2 < 1e2 < size_after_training(1.01)


def test_at_the_edge_it_finds_the_top_eigenvalue_to_one_percent():
    images, classes = (torch.tensor(part[:200]) for part in load_digits(return_X_y=True))
    x = nn.functional.interpolate(images.view(-1, 1, 8, 8).float(), 14, mode="bilinear").flatten(1)
    x, y = (x - x.mean(0)) / x.std(), nn.functional.one_hot(classes).float()
    torch.manual_seed(0)
    layers = nn.Linear(196, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 10)
    model = bk.train(nn.Sequential(*layers), x, y, lr=1.5, steps=500, loss="mse").network

    optimizer = torch.optim.SGD(model.parameters(), lr=1.5)
    monitor = bk.SharpnessMonitor(model, x, y, loss="mse", optimizer=optimizer)
    for _ in range(125):
        update(model, optimizer, x, y)
        if found := monitor.step():
            assert found == pytest.approx(bk.sharpness(model, x, y, loss="mse").value, rel=0.01)
    assert monitor.history.edge_ratio.tolist() == pytest.approx([1] * 6, abs=0.15)


def test_a_diverged_model_does_not_stop_the_loop():
    network, x, y = random_problem(20, 3, 5)
    monitor = bk.SharpnessMonitor(network, x, y, loss="mse", every=1)
    network.v.detach().fill_(math.nan)
    assert math.isnan(monitor.step())


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (torch.optim.Adam, {"betas": (0.0, 0.9)}),
        (torch.optim.Adam, {"betas": (0.0, 0.9), "amsgrad": True}),
        (torch.optim.RMSprop, {}),
        (torch.optim.RMSprop, {"centered": True}),
    ],
)
def test_the_preconditioner_is_what_the_last_step_was_divided_by(kind, options):
    network, x, y = random_problem(20, 3, 5)
    optimizer = kind(network.parameters(), lr=0.01, **options)
    for _ in range(3):
        before = copy.deepcopy(network)
        update(network, optimizer, x, y)
    step = 0.02 * reference.gradient(before, x, y) / bk.adaptive_preconditioner(network, optimizer)
    torch.testing.assert_close(reference.flat(network), reference.flat(before) - step)
