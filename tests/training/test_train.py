import pickle
import random

import numpy as np
import pytest
import torch

import beoskit as bk
from support import reference
from support.problems import random_problem


def measured(run, column):
    return run.history.step[run.history[column].notna()].tolist()


def test_row_s_describes_the_network_after_s_updates(device):
    network, x, y = random_problem(40, 3, 9, device=device)
    fresh_x, fresh_y, clean = x[:7] + 1, y[:7], y / 2
    seen = []
    run = bk.train(
        network, x, y, lr=0.3, steps=4, loss="mse", sharpness_every=1, sharpness_tol=1e-8,
        heldout=(fresh_x, fresh_y), clean_labels=clean, errors_every=1, callback=seen.append,
    )  # fmt: skip

    assert [step.step for step in seen] == run.history.step.tolist() == [0, 1, 2, 3, 4]
    assert torch.equal(reference.flat(seen[0].network), reference.flat(network))
    assert torch.equal(reference.flat(seen[-1].network), reference.flat(run.network))
    for step, row in zip(seen, run.history.itertuples(), strict=True):
        f = step.network
        top = 2 * torch.linalg.eigvalsh(reference.hessian(f, x, y))[-1].item()
        assert step.loss == row.loss == pytest.approx((f(x) - y).square().mean().item())
        assert row.sharpness == pytest.approx(top)
        assert row.heldout_mse == pytest.approx((f(fresh_x) - fresh_y).square().mean().item())
        assert row.clean_mse == pytest.approx((f(x) - clean).square().mean().item())


@pytest.mark.parametrize(("every", "steps"), [(3, [0, 3, 6, 9, 10]), (4, [0, 1, 4, 5, 8, 9, 10])])
def test_sharpness_meets_both_phases(every, steps):
    run = bk.train(*random_problem(21, 3, 9), lr=0.1, steps=10, sharpness_every=every)
    assert measured(run, "sharpness") == steps
    assert run.history.notna().any().all()


def test_watching_changes_nothing(device, dtype):
    network, x, y = random_problem(40, 3, 9, dtype=dtype, device=device)
    network.eval()
    states = torch.get_rng_state(), np.random.get_state()[1].copy(), random.getstate()  # noqa: NPY002
    before = reference.flat(network)

    plain = bk.train(network, x, y, lr=0.3, steps=9)
    watched = bk.train(
        network, x, y, lr=0.3, steps=9, sharpness_every=4, heldout=(-x, y), errors_every=3,
        callback=lambda step: step.network.w.detach().zero_(),
    )  # fmt: skip

    assert torch.equal(reference.flat(plain.network), reference.flat(watched.network))
    assert plain.history.loss.equals(watched.history.loss)
    assert torch.equal(reference.flat(network), before)
    assert not network.training
    assert all(parameter.grad is None for parameter in network.parameters())
    assert torch.equal(torch.get_rng_state(), states[0])
    assert (np.random.get_state()[1] == states[1]).all()  # noqa: NPY002
    assert random.getstate() == states[2]


def test_the_callback_can_stop_the_run():
    case = random_problem(21, 3, 9)
    run = bk.train(*case, lr=0.1, steps=50, callback=lambda s: s.step >= 7, callback_every=5)
    assert (run.status, len(run.history)) == ("stopped", 11)
    expected = bk.train(*case, lr=0.1, steps=10).network
    assert torch.equal(reference.flat(run.network), reference.flat(expected))


@pytest.mark.parametrize("optimizer", [None, torch.optim.Adam])
def test_what_a_callback_is_shown_can_be_pickled(optimizer):
    seen = []
    run = bk.train(
        *random_problem(21, 3, 9), lr=0.1, steps=2, optimizer=optimizer, callback=seen.append
    )
    last = pickle.loads(pickle.dumps(seen))[-1]
    assert torch.equal(reference.flat(last.network), reference.flat(run.network))


def test_no_steps():
    network, x, y = random_problem(21, 3, 9)
    run = bk.train(network, x, y, lr=0.1, steps=0)
    assert (run.status, len(run.history)) == ("completed", 1)
    assert torch.equal(reference.flat(run.network), reference.flat(network))


def test_sharpness_rises_to_the_threshold_and_stays():
    x = bk.Sphere(10).sample(200, seed=0)
    y = bk.add_noise(bk.QuadraticTeacher.random(10, seed=0)(x), seed=0)
    run = bk.train(
        bk.TwoLayerReLU.random(10, 64, seed=0), x, y, lr=0.4, steps=3000, sharpness_every=51
    )
    sharpness = run.history.sharpness.dropna()
    assert sharpness.iloc[0] < 0.7 * run.threshold
    assert sharpness.iloc[-20:].mean() == pytest.approx(run.threshold, rel=0.05)
