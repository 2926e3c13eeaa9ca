"""`train` where the fused loop does not serve, beside a plain torch loop."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional

import beoskit as bk
from workloads import PAPER, problem

STEPS = 50
JOBS = {
    "Adam": (torch.optim.Adam, 1e-3, "mse", functional.mse_loss),
    "Logistic": (torch.optim.SGD, 0.4, "logistic", functional.binary_cross_entropy_with_logits),
}


@pytest.mark.parametrize("contender", ["beoskit", "autograd"])
@pytest.mark.parametrize("job", JOBS)
def test_steps(race, device, contender, job):
    kind, lr, name, loss = JOBS[job]
    network, x, y = problem(PAPER, device)
    y = (y > 0).float() if name == "logistic" else y

    def ours():
        run = bk.train(network, x, y, lr=lr, steps=STEPS, loss=name, optimizer=kind)
        return run.history.loss[STEPS - 1]

    def autograd():
        model = network.to_sequential()
        model[1].inplace = True
        optimizer = kind(model.parameters(), lr=lr)
        for _ in range(STEPS):
            optimizer.zero_grad()
            value = loss(model(x)[:, 0], y)
            value.backward()
            optimizer.step()
        return value.item()

    def check(found):
        assert found == pytest.approx(autograd(), rel=1e-4)

    call = ours if contender == "beoskit" else autograd
    race(f"{job}, a step of train", contender, call, check, units=STEPS)


@pytest.mark.parametrize("contender", ["beoskit", "autograd"])
@pytest.mark.parametrize(("batch_size", "steps"), [(None, 200), (100, 2000)])
def test_any_model(race, device, contender, batch_size, steps):
    torch.manual_seed(0)
    layers = nn.Linear(784, 200), nn.ReLU(), nn.Linear(200, 200), nn.ReLU(), nn.Linear(200, 10)
    start = nn.Sequential(*layers).to(device)
    x, y = torch.randn(1000, 784, device=device), torch.randint(10, [1000], device=device)

    def ours():
        options = {"loss": "cross_entropy", "batch_size": batch_size}
        return bk.train(start, x, y, lr=0.01, steps=steps, **options).history.loss[steps - 1]

    def autograd():
        model, order, waiting = copy.deepcopy(start), torch.Generator().manual_seed(0), []
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for _ in range(steps):
            if batch_size and not waiting:
                waiting = list(torch.randperm(len(x), generator=order).split(batch_size))
            rows = waiting.pop(0) if batch_size else slice(None)
            optimizer.zero_grad()
            value = functional.cross_entropy(model(x[rows]), y[rows])
            value.backward()
            optimizer.step()
        return value.item()

    def check(found):
        assert found == pytest.approx(autograd(), rel=1e-6)

    job = f"784-200-200-10 on {batch_size or len(x)} rows, a step of train"
    race(job, contender, ours if contender == "beoskit" else autograd, check, units=steps)
