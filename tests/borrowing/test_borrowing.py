"""The user's model comes back as it was, whatever happens meanwhile."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import beoskit as bk
from beoskit.borrowing import state
from support.any_model import X, Y, assert_is, mlp, mse, seeded, true_hessian
from support.problems import Apply


class Restless(nn.Module):
    """Each call changes a buffer, a parameter, a list and an attribute."""

    def __init__(self):
        super().__init__()
        self.gain, self.calls = nn.Parameter(torch.ones(4), requires_grad=False), []
        self.register_buffer("mean", torch.zeros(4))

    def forward(self, x):
        self.gain.data.mul_(2)
        self.mean += 1
        self.calls.append(0)
        self.last = x
        return x * self.gain * self.mean


def restless():
    model = mlp(nn.BatchNorm1d(4), nn.Dropout(), Restless()).float()
    model[0].weight.grad = torch.ones(4, 3)
    return model


def everything(model):
    tensors = [*model.parameters(), *model.buffers()]
    return (
        [(id(t), t.data_ptr(), t.dtype, t.tolist(), id(t.grad)) for t in tensors],
        [(list(vars(m)), m.training, len(m._forward_hooks)) for m in model.modules()],
        list(model[3].calls),
        torch.get_rng_state().tolist(),
        len(nn.modules.module._global_forward_hooks),
    )


CALLS = {
    "sharpness": lambda model, loss: bk.sharpness(model, X, Y, loss=loss, tol=0.1),
    "critical": lambda model, loss: bk.critical_sharpness(model, X, Y, loss=loss),
    "train": lambda model, loss: bk.train(
        model,
        X,
        Y,
        loss=loss,
        lr=0.1,
        steps=2,
        sharpness_every=2,
        callback=lambda step: step.network,
    ),
}


class OwnError(Exception):
    pass


@pytest.mark.parametrize("error", [KeyboardInterrupt, OwnError])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_after_a_failure_in_any_pass(call, error):
    def failing(outputs, y):
        nonlocal left
        left -= 1
        if left == 0:
            raise error
        return mse(outputs, y)

    left = 0
    call(restless(), failing)
    for passes in range(1, 1 - left):
        model, left = restless(), passes
        before = everything(model)
        with pytest.raises(error):
            call(model, failing)
        assert everything(model) == before


def test_after_ctrl_c_while_it_is_put_back(monkeypatch):
    def interrupted(container, items):
        if container is model[3].calls and len(container) > len(items):
            monkeypatch.undo()
            raise KeyboardInterrupt
        refill(container, items)

    model, refill = restless(), state._refill
    before = everything(model)
    monkeypatch.setattr(state, "_refill", interrupted)
    with pytest.raises(KeyboardInterrupt):
        bk.sharpness(model, X, Y)
    assert everything(model) == before


def test_what_forward_changes_is_measured_as_at_the_next_call():
    model = mlp(Restless())
    hessian, fixed = bk.Hessian(model, X, Y, loss="mse"), copy.deepcopy(model)
    fixed[1].forward = lambda x: x * 2 * fixed[1].gain
    assert_is(hessian, true_hessian(fixed, lambda: mse(fixed(X), Y)))


def test_an_embedding_that_renormalises_itself():
    model = seeded(nn.Sequential(nn.Embedding(12, 3, max_norm=0.1), *mlp()))
    before = model[0].weight.requires_grad_(False).clone()
    bk.sharpness(model, torch.arange(12), Y)
    assert torch.equal(model[0].weight, before)


def test_modules_outside_the_model():
    teacher = seeded(nn.Sequential(nn.BatchNorm1d(3), nn.Dropout(), nn.Linear(3, 1)))
    model, fixed = mlp(), copy.deepcopy(teacher)
    hessian = bk.Hessian(bk.Objective(model, [X], loss=lambda m, x: mse(m(x), teacher(x))))
    fixed[1].eval()
    assert_is(hessian, true_hessian(model, lambda: mse(model(X), fixed(X))))
    assert (teacher[0].num_batches_tracked, teacher[1].training) == (0, True)


def test_a_measurement_runs_on_the_parameters_own_memory():
    model, places = mlp(), []
    model.register_forward_hook(lambda *_: places.append(model[0].weight.data_ptr()))
    bk.sharpness(model, X, Y)
    places.clear()
    bk.sharpness(model, X, Y)
    assert set(places) == {model[0].weight.data_ptr()}


def test_a_graph_of_the_user_s_outlives_it():
    model = mlp().float()
    expected = torch.autograd.grad(mse(model(X.float()), Y), model[2].weight)
    pending = mse(model(X.float()), Y)
    bk.gradient_flow(model, X, Y, lr=0.1, steps=1)
    torch.testing.assert_close(torch.autograd.grad(pending, model[2].weight), expected)


def test_a_hessian_outlives_the_user_s_training():
    model = mlp(Apply(lambda _, x: x * model[0].bias))
    expected, hessian = (
        true_hessian(model, lambda: mse(model(X), Y)),
        bk.Hessian(model, X, Y, loss="mse"),
    )
    for _ in range(2):
        assert_is(hessian, expected)
        mse(model(X), Y).backward()
        torch.optim.SGD(model.parameters(), lr=0.5).step()


@pytest.mark.parametrize("activation", [nn.Tanh, nn.ReLU])
def test_threads_take_turns_on_one_model(activation):
    def work(task):
        if task % 2:
            run = bk.train(model, X, Y, lr=0.1, steps=20, batch_size=6, callback=id)
            return run.history.loss[20]
        return bk.sharpness(model, X, Y).value

    model = seeded(nn.Sequential(nn.Linear(3, 4), activation(), nn.Linear(4, 1))).float()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(8))) == [work(0), work(1)] * 4


def test_a_loader_s_epoch_goes_on():
    def epochs(is_read):
        order = torch.Generator().manual_seed(0)
        loader, rows = DataLoader(TensorDataset(X, Y), 3, shuffle=True, generator=order), []
        for _ in range(2):
            for _, y in loader:
                rows += y.tolist()
                if is_read:
                    bk.Objective(mlp(), loader)
        return rows

    assert epochs(True) == epochs(False)


def test_a_batch_that_is_reused_or_taken_apart():
    def reusing():
        batch = {"x": torch.empty(6, 3).double()}
        for rows in (slice(6), slice(6, 12)):
            batch["x"][:], batch["y"] = X[rows], Y[rows]
            yield batch

    model = mlp()
    objective = bk.Objective(
        model, reusing(), loss=lambda m, b: mse(m(b.pop("x").mul_(2)), b.pop("y"))
    )
    assert_is(bk.Hessian(objective), true_hessian(model, lambda: mse(model(2 * X), Y)))
