import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import beoskit as bk
from support import reference
from support.accuracy import promised
from support.problems import counts, dims, random_problem, seeds


@pytest.mark.filterwarnings("ignore::beoskit.BeoskitWarning")
@given(n=counts | st.just(2100), dim=dims, width=counts, seed=seeds, bias=st.sampled_from([0, 1.5]))
def test_one_step_follows_autograd(device, dtype, n, dim, width, seed, bias):
    network, x, y = random_problem(n, dim, width, seed=seed, bias=bias, dtype=dtype, device=device)
    run = bk.train(network, x, y, lr=0.5, steps=1)

    theta, gradient = reference.flat(network), reference.gradient(network, x, y)
    tol = promised(dtype, 1e-5)
    loss = reference.half_mse(theta, network, x, y).item()
    assert run.history.loss[0] == pytest.approx(loss, rel=tol, abs=tol)
    assert run.history.gradient_norm[0] == pytest.approx(gradient.norm().item(), rel=tol, abs=tol)
    error = reference.flat(run.network) - (theta - 0.5 * gradient)
    assert error.norm() <= tol * (1 + gradient.norm()) + torch.finfo(dtype).eps * theta.norm()


@pytest.mark.parametrize("frozen", [[], ["w"], ["b", "beta"], ["v"]])
@pytest.mark.parametrize(
    ("clip", "rule"),
    [
        (None, {}),
        (0.2, {"momentum": 0.9, "weight_decay": 0.1}),
        (None, {"momentum": 0.5, "nesterov": True}),
    ],
)
def test_many_steps_follow_torch_sgd(device, frozen, clip, rule):
    network, x, y = random_problem(70, 5, 21, device=device)
    for name in frozen:
        getattr(network, name).requires_grad_(False)
    run = bk.train(
        network,
        x,
        y,
        lr=0.1,
        steps=12,
        loss="mse",
        clip=clip,
        warmup=4,
        errors_every=5,
        clean_labels=y,
        **rule,
    )

    optimizer = torch.optim.SGD(network.parameters(), lr=0.1, **rule)
    for step in range(12):
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(network(x), y)
        loss.backward()
        assert run.history.loss[step] == pytest.approx(loss.item(), rel=1e-12)
        norm = torch.cat([p.grad.flatten() for p in network.parameters() if p.requires_grad]).norm()
        for parameter in (p for p in network.parameters() if p.requires_grad and clip):
            parameter.grad *= min(1, clip / norm.item())
        optimizer.param_groups[0]["lr"] = 0.1 * min(1, (step + 1) / 4)
        optimizer.step()
    torch.testing.assert_close(
        reference.flat(run.network), reference.flat(network), rtol=0, atol=1e-13
    )


def test_a_diverged_run_returns_what_it_has(device, dtype):
    with pytest.warns(bk.BeoskitWarning, match="diverged at step"):
        run = bk.train(*random_problem(21, 3, 9, dtype=dtype, device=device), lr=1e3, steps=200)
    assert run.status == "diverged"
    assert 1 < len(run.history) < 200
    assert (run.history.loss[:-1] < float("inf")).all()
