import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations

import beoskit as bk
from beoskit._kernels.backends import choose_backend
from support import reference
from support.problems import normal, random_problem

X, Y = normal(21, 3, seed=0), normal(21, 1, seed=1)


def sequential(hidden_bias=True, output_bias=True):
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Linear(3, 4, hidden_bias), nn.ReLU(), nn.Linear(4, 1, output_bias)
    ).double()


@pytest.mark.parametrize("biases", [(True, True), (False, True), (True, False), (False, False)])
@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("kind", [bk.Hessian, bk.GaussNewton])
def test_the_kernels_order_and_sign_vectors_as_the_model_does(device, biases, frozen, kind):
    model = sequential(*biases).to(device)
    model[0].weight.requires_grad_(not frozen)
    fast, plain = (kind(model, X, Y, loss=nn.MSELoss(), backend=b) for b in ("auto", "autograd"))
    identity = torch.eye(fast.shape[0], dtype=torch.float64, device=device)
    assert fast.backend == choose_backend(device).name
    torch.testing.assert_close(fast @ identity, plain @ identity)
    torch.testing.assert_close(fast.diagonal(), (plain @ identity).diagonal())
    top = bk.top_eigenpairs(fast, tol=1e-10)
    torch.testing.assert_close(plain @ top.vectors, top.vectors * top.values)


def test_conversion_both_ways(device):
    network, x, y = random_problem(21, 3, 4, device=device)
    network.b.requires_grad_(False)
    state = torch.get_rng_state()
    model = network.to_sequential()
    back = bk.TwoLayerReLU.from_sequential(model)
    assert torch.equal(torch.get_rng_state(), state)
    torch.testing.assert_close(model(x)[:, 0], network(x))
    assert torch.equal(reference.flat(back), reference.flat(network))
    assert [p.requires_grad for p in back.parameters()] == [True, False, True, True]
    assert bk.certify(model, x, y, lr=1) == bk.certify(network, x, y, lr=1)
    assert bk.weighted_path_norm(model, x) == bk.weighted_path_norm(network, x)


def test_certify_needs_hidden_biases():
    with pytest.raises(bk.InputError, match="needs hidden biases"):
        bk.certify(sequential(hidden_bias=False), X, Y, lr=1)


class Doubled(nn.Sequential):
    def forward(self, x):
        return 2 * super().forward(x)


class Tripled(nn.Sequential):
    def __call__(self, x):
        return 3 * super().__call__(x)


def test_whatever_could_compute_something_else_goes_to_autograd():
    hooked, normed, extended = sequential(), sequential(), sequential()
    hooked[1].register_forward_hook(lambda *seen: 2 * seen[-1])
    parametrizations.weight_norm(normed[0])
    extended.spare = nn.Parameter(torch.ones(1).double())
    for model in (hooked, normed, extended, Doubled(*sequential()), Tripled(*sequential())):
        assert bk.Hessian(model, X, Y).backend == "autograd"
        with pytest.raises(bk.InputError, match="plain two-layer"):
            bk.certify(model, X, Y, lr=1)
        run = bk.train(model, X, Y, lr=1, steps=0, loss="mse")
        assert run.history.loss[0] == pytest.approx((model(X) - Y).square().mean().item())
