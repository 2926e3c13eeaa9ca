import numpy as np
import pandas as pd
import pytest
import torch
from scipy.sparse.linalg import eigsh

import beoskit as bk
from support import reference
from support.problems import four_spikes, random_problem
from support.reference import wide


def dense(hessian):
    return wide(hessian @ torch.eye(hessian.shape[0]))


@pytest.mark.parametrize("frozen", [[], ["w"], ["b", "beta"], ["w", "b", "beta"]])
@pytest.mark.parametrize(("loss", "scale"), [("half_mse", 1), ("mse", 2)])
def test_it_is_the_submatrix_of_the_trainable_parameters(device, backend, frozen, loss, scale):
    network, x, y = random_problem(21, 3, 4, device=device)
    for name in frozen:
        getattr(network, name).requires_grad_(False)
    kept = torch.cat([torch.full([p.numel()], p.requires_grad) for p in network.parameters()])
    expected = scale * reference.hessian(network, x, y)[kept][:, kept]

    hessian = bk.Hessian(network, x, y, loss=loss)
    torch.testing.assert_close(dense(hessian), expected)
    torch.testing.assert_close(wide(hessian.diagonal()), expected.diagonal())
    assert hessian.trace() == pytest.approx(expected.trace().item())
    assert hessian.backend == ("torch" if backend.startswith("torch") else device.type)


def test_it_is_a_snapshot():
    network, x, y = random_problem(21, 3, 4)
    hessian = bk.Hessian(network, x, y)
    before = dense(hessian), hessian.trace()
    for tensor in (*network.parameters(), x, y):
        tensor.detach().mul_(-3)
    assert torch.equal(dense(hessian), before[0])
    assert hessian.trace() == before[1]


def test_scipy_can_solve_it(device):
    operator = bk.Hessian(*four_spikes(device=device)).to_scipy()
    assert eigsh(operator, 1, which="LA", v0=np.ones(17))[0] == pytest.approx([1.75])


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "relay",
    [
        np.asfortranarray,
        read_only,
        pd.DataFrame,
        np.ndarray.tolist,
        lambda a: a.reshape(4, -1),
        lambda a: np.repeat(a, 2, axis=0)[::2],
        lambda a: a[::-1],
        lambda a: a.astype(">f8"),
        lambda a: a.astype(np.int8),
        lambda a: torch.tensor(a).half(),
        lambda a: torch.tensor(a, requires_grad=True),
    ],
)
@pytest.mark.parametrize("path", ["auto", "autograd"])
def test_any_array_in_any_layout(relay, path):
    network, x, y = four_spikes()
    assert bk.sharpness(
        network, relay(x.numpy()), relay(y.numpy()), backend=path
    ).value == pytest.approx(1.75)


def test_the_model_governs_the_dtype():
    network, x, y = four_spikes()
    assert (bk.Hessian(network.float(), x, y) @ np.ones(17)).dtype == torch.float32
