"""The gradients of g and of the path norms."""

import copy

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad, grad, gradcheck, gradgradcheck

import beoskit as bk
from beoskit.geometry import halfspaces
from support.problems import AXES, ORIGIN_AND_AXES, normal, random_problem

X = normal(30, 3, seed=0) + 0.5


def weight(u, t, x=X):
    return bk.halfspace_weight(x, u, t, differentiable=True)


def scaled_definition(x, u, t):
    """Return ‖u‖ g."""

    def side(z):
        inside = (z > 0).double()
        mean = inside @ x / inside.sum(1, keepdim=True).clamp(min=1)
        return inside.mean(1) * z.relu().mean(1) * (1 + mean.square().sum(1)).sqrt()

    z = u @ x.T - t[:, None]
    return torch.minimum(side(z), side(-z))


def leaves(*tensors, **placement):
    return [tensor.detach().to(**placement).requires_grad_() for tensor in tensors]


@pytest.mark.parametrize(
    ("u", "t"),
    [((3,), ()), ((2, 3), ()), ((2, 3), (1,)), ((2, 3), (2,)), ((2, 3), (1, 3)), ((2, 3), (2, 3))],
)
def test_g_against_differences_in_every_shape(u, t, monkeypatch):
    monkeypatch.setattr(halfspaces, "_MEANS_IN_TILE", 1)
    u, t = leaves(normal(*u, seed=1), normal(*t, seed=2))
    assert torch.equal(weight(u, t), bk.halfspace_weight(X, u, t))
    assert gradcheck(weight, (u, t))
    assert gradgradcheck(weight, (u, t), fast_mode=True)


def test_g_against_its_definition_on_every_backend(device, dtype):
    x, u, t = normal(130, 5, seed=0) + 3, normal(70, 5, seed=1), 3 * normal(70, seed=2)
    x, *planes = (part.to(dtype).double() for part in (x, u, t))
    u, t = leaves(*planes)
    expected = grad((scaled_definition(x, u, t) / u.norm(dim=1)).sum(), (u, t))
    u, t = leaves(*planes, device=device, dtype=dtype)
    g = weight(u, t, x.to(device, dtype))
    assert (g.dtype, g.device) == (dtype, device)
    for found, part in zip(grad(g.sum(), (u, t)), expected, strict=True):
        assert found.cpu().dist(part) < 100 * torch.finfo(dtype).eps * part.norm()


def test_points_on_the_plane_equal_sides_and_empty_sides():
    x = torch.tensor(ORIGIN_AND_AXES).double()
    u, t = leaves(torch.tensor(AXES).double(), torch.tensor([0, 0.5, 1, -7]).double())
    expected = grad((scaled_definition(x, u, t) / u.norm(dim=1)).sum(), (u, t))
    torch.testing.assert_close(grad(weight(u, t, x).sum(), (u, t)), expected)


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_directions_of_any_length(scale):
    u, t = normal(4, 3, seed=1).float(), normal(4, seed=2).float()
    plain, scaled = leaves(u, t), leaves(scale * u, scale * t)
    found = grad(weight(*scaled, X.float()).sum(), scaled)
    expected = grad(weight(*plain, X.float()).sum(), plain)
    torch.testing.assert_close([scale * part for part in found], list(expected))


NORMS = {
    "plain": lambda model, x, **options: bk.path_norm(model, **options),
    "weighted": bk.weighted_path_norm,
}


def without_biases(network):
    model = network.to_sequential()
    model[0].bias = model[2].bias = None
    return nn.Sequential(nn.Flatten(), *model)


def with_frozen_weights(network):
    network.w.requires_grad_(False)
    return network


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize(
    "form", [copy.copy, bk.TwoLayerReLU.to_sequential, without_biases, with_frozen_weights]
)
def test_the_path_norms_against_differences(norm, form):
    network, x, _ = random_problem(30, 2, 3)
    model = form(network)
    parts = [part for part in model.parameters() if part.requires_grad]

    def value(*_):  # the checks move the parameters in place
        return NORMS[norm](model, x, differentiable=True)

    assert value().item() == pytest.approx(NORMS[norm](model, x), rel=1e-14)
    assert type(NORMS[norm](model, x)) is float
    assert gradcheck(value, parts)
    assert gradgradcheck(value, parts, fast_mode=True)


@pytest.mark.parametrize("norm", NORMS)
def test_neurons_that_are_zero_or_dead(norm, dtype):
    network, x, _ = random_problem(30, 3, 6, dtype=dtype)
    w, b, v, _ = network.parameters()
    with torch.no_grad():
        w[:2], b[1], b[2], b[3], v[4] = 0, 0, 99, -99, 0
    sizes = w.norm(dim=1)
    if norm == "weighted":
        sizes = scaled_definition(x.double(), w.double(), b.double())
    expected = grad((v.abs() * sizes).sum(), (w, v))
    value = NORMS[norm](network, x, differentiable=True)
    assert (value.dtype, value.shape) == (dtype, ())
    found = grad(value, (w, v), create_graph=True)
    torch.testing.assert_close(found, expected)
    assert grad(sum(part.square().sum() for part in found), w)[0].isfinite().all()


def test_no_float_is_kept_for_each_point_and_neuron():
    network, x, _ = random_problem(800, 4, 700)
    with torch.profiler.profile(profile_memory=True) as profile:
        bk.weighted_path_norm(network, x, differentiable=True).backward()
        weight(network.w, network.b, x).sum().backward()
    assert 0 < max(event.self_cpu_memory_usage for event in profile.events()) < 800 * 700


CALLS = {
    "g": lambda network, x: weight(network.w, network.b, x).sum(),
    "weighted": lambda network, x: bk.weighted_path_norm(network, x, differentiable=True),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_derivative_that_there_is_not_is_refused(call):
    network, x, _ = random_problem(30, 3, 6)
    with pytest.raises(bk.InputError, match=r"torch\.func"):
        torch.func.grad(lambda x: call(network, x))(x)
    with forward_ad.dual_level(), pytest.raises(bk.InputError, match="forward mode"):
        call(network, forward_ad.make_dual(x, x))
    with pytest.raises(bk.InputError, match="x requires a gradient"):
        call(network, x.requires_grad_())
    with torch.no_grad():
        assert not call(network, x).requires_grad


def test_no_gradient_flows_unless_it_is_asked_for():
    assert not bk.halfspace_weight(X, *leaves(X[:2], X[:2, 0])).requires_grad
