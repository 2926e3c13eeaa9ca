"""The gradient of the weighted path norm, and what a step of each flow costs."""

import copy
import functools

import pytest
import torch
from torch import nn

import beoskit as bk
import flow_accuracy
from peers import autograd
from workloads import PAPER, best_seconds, problem

FLOW_STEPS = 20


def definition(network, x):
    norms = network.w.norm(dim=1)
    g = autograd.halfspace_weights(x, network.w / norms[:, None], network.b / norms, len(norms))()
    return (network.v.abs() * norms * g).sum()


@pytest.mark.parametrize("contender", ["beoskit", "autograd"])
def test_weighted_path_norm(race, device, contender):
    network, x, _ = problem(PAPER, device, density=0.3)

    def with_gradient(network, x, contender=contender):
        if contender == "autograd":
            value = definition(network, x)
        else:
            value = bk.weighted_path_norm(network, x, differentiable=True)
        return value, *torch.autograd.grad(value, [network.w, network.b, network.v])

    def check(found):
        expected = with_gradient(copy.deepcopy(network).double(), x.double(), "autograd")
        for part, right in zip(found, expected, strict=True):
            assert part.dist(right) < 1e-4 * right.norm()

    race("Weighted path norm and its gradient", contender, lambda: with_gradient(network, x), check)


@pytest.mark.filterwarnings("ignore:.*well above 2/lr")
def test_a_step_of_each_flow(device, note):
    x, y = (part.to(device) for part in flow_accuracy.digits())
    model, options = flow_accuracy.perceptron(nn.Tanh).to(device), {"lr": 0.5, "loss": "half_sse"}
    descending = copy.deepcopy(model)
    optimizer = torch.optim.SGD(descending.parameters(), lr=options["lr"])

    def descend():
        for _ in range(FLOW_STEPS):
            flow_accuracy.descend(descending, x, y, "half_sse", optimizer)

    # The descent reaches the edge at step 132.
    for flow, first, at_edge in [
        (bk.gradient_flow, 132, False),
        (bk.central_flow, 50, False),
        (bk.central_flow, 160, True),
        (bk.central_flow, 380, True),
    ]:
        start = bk.train(model, x, y, steps=first, **options).network
        follow = functools.partial(flow, start, x, y, steps=FLOW_STEPS, **options)
        history = follow().history
        assert (history.loss.diff()[2:] < 0).all()
        assert (history["rank"].max() > 0) == at_edge
        ours, theirs = best_seconds(follow, 2), best_seconds(descend, 10)
        note(
            f"{flow.__name__} from step {first}, of rank {history['rank'].median():.0f}: a step is "
            f"{1000 * ours / FLOW_STEPS:.0f} ms, or {ours / theirs:.0f} steps of GD in plain torch"
        )
