import pytest
import torch

import beoskit as bk
from support import reference
from support.problems import normal, random_problem


def everything(dtype):
    network, x, y = random_problem(2300, 21, 700, bias=0.7, dtype=dtype)
    hessian = bk.Hessian(network, x, y)
    run = bk.train(network, x, y, lr=0.1, steps=3, sharpness_every=3, heldout=(-x, y))
    stats = bk.halfspace_stats(x, network.w, network.b, means=True)
    return [
        hessian._operator.curvature.sizes,
        hessian @ normal(hessian.shape[0], 2, seed=0),
        bk.top_eigenpairs(hessian, 2).vectors,
        bk.top_eigenpairs(hessian, tol=1e-2).vectors,
        reference.flat(run.network),
        torch.tensor(run.history.to_numpy()),
        stats.g,
        stats.upper.mean,
    ]


@pytest.mark.parametrize(
    "dtype",
    [torch.float32, pytest.param(torch.float64, marks=pytest.mark.large)],
    ids=["float32", "float64"],
)
def test_the_bits_do_not_depend_on_the_thread_count(instruction_set, dtype, set_threads):
    set_threads(1)
    expected = everything(dtype)
    for threads in (2, 3):
        set_threads(threads)
        torch.testing.assert_close(everything(dtype), expected, rtol=0, atol=0, equal_nan=True)
