"""`train` at the paper's shape, where the fused loop does not serve, beside a plain torch loop."""

import pytest
import torch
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
