"""`TwoLayerReLU.forward` on the kernels, beside its formula."""

import copy

import pytest
import torch
from torch.autograd import forward_ad
from torch.func import functional_call

import beoskit as bk
from beoskit._kernels import differentiable
from support.problems import Apply, normal, random_problem


@pytest.fixture
def _kernels_at_every_size(monkeypatch):
    monkeypatch.setattr(differentiable, "_LEAST_PAIRS", {"cpu": 1, "cuda": 1})
    monkeypatch.setattr(differentiable, "_LEAST_SURPLUS", -100)


at_every_size = pytest.mark.usefixtures("_kernels_at_every_size")


@pytest.fixture
def device(device, backend, monkeypatch):
    """Autograd's engine runs outside the mode that makes the emulator's tensors a GPU's."""
    mode = torch.overrides._get_current_function_mode()
    for kind in [differentiable._HiddenSum, differentiable._MaskProduct] * (backend == "emulator"):

        def on_the_gpu(ctx, slopes, backward=kind.backward):
            with mode:
                return backward(ctx, slopes.to(device))

        monkeypatch.setattr(kind, "backward", on_the_gpu)
    return device


def formula(network, x):
    return torch.relu(x @ network.w.T - network.b) @ network.v + network.beta


def derivatives(forward, network, x, order):
    """Return the outputs, and then gradients of a nonlinear function of what came before.

    The sines are of numbers below 1, since large ones would magnify rounding at each order.
    """
    leaves = [x, *network.parameters()]
    found = [[forward(network, x)]]
    for _ in range(order):
        value = sum((part / (1 + part.detach().abs().max())).sin().sum() for part in found[-1])
        found.append(torch.autograd.grad(value, leaves, create_graph=True))
    return found


def on_kernels(network, x):
    outputs = network(x)
    node = outputs.grad_fn
    while "_HiddenSum" not in node.name():
        node = node.next_functions[0][0]
    return outputs


@at_every_size
@pytest.mark.compiled
@pytest.mark.parametrize(("rows", "dim", "width"), [((70,), 3, 67), ((2, 3, 5), 17, 4), ((), 1, 1)])
def test_four_orders_in_the_parameters_and_in_x(device, rows, dim, width):
    network = random_problem(1, dim, width, bias=-0.5, device=device).network
    x = (normal(*rows, dim, seed=9, device=device) / dim).requires_grad_()
    found, expected = (derivatives(forward, network, x, 4) for forward in (on_kernels, formula))
    torch.testing.assert_close(found, expected, rtol=1e-11, atol=1e-11)


@at_every_size
@pytest.mark.compiled
def test_float32_is_as_accurate_as_the_formula(device):
    network, x, _ = random_problem(300, 20, 130, dtype=torch.float32, device=device)
    wide = derivatives(formula, copy.deepcopy(network).double(), x.double().requires_grad_(), 2)
    found = derivatives(on_kernels, network, x.requires_grad_(), 2)
    for parts, expected_parts in zip(found, wide, strict=True):
        for part, expected in zip(parts, expected_parts, strict=True):
            assert part.double().dist(expected) < 1e-4 * expected.norm()


def test_no_float_is_kept_for_each_point_and_neuron():
    network, x, _ = random_problem(800, 4, 700)
    with torch.profiler.profile(profile_memory=True) as profile:
        derivatives(on_kernels, network, x.requires_grad_(), 2)
    assert 0 < max(event.self_cpu_memory_usage for event in profile.events()) < 800 * 700


def by_functional_call(forward, network, x):
    model = Apply(lambda own, x: forward(own.layer, x), network)
    parts = dict(model.named_parameters())
    return torch.func.hessian(lambda parts: functional_call(model, parts, x).sin().sum())(parts)


def by_forward_mode(forward, network, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(forward(network, forward_ad.make_dual(x, x.cos()))).tangent


USES = {
    "vmap": lambda f, network, x: torch.vmap(lambda row: f(network, row))(x),
    "jacrev": lambda f, network, x: torch.func.jacrev(lambda x: f(network, x))(x),
    "functional_call": by_functional_call,
    "forward mode": by_forward_mode,
    "batched backward": lambda f, network, x: torch.autograd.functional.hessian(
        lambda x: f(network, x).sin().sum(), x, vectorize=True
    ),
    "compile": lambda f, network, x: derivatives(
        torch.compile(f, fullgraph=True, backend="aot_eager"), network, x.requires_grad_(), 1
    ),
    "trace": lambda f, network, x: torch.jit.trace(
        Apply(lambda own, x: f(own.layer, x), network), x
    )(-x),
    "half": lambda f, network, x: f(network.half(), x.half()),
    "bfloat16": lambda f, network, x: f(network.bfloat16(), x.bfloat16()),
    "strided": lambda f, network, x: f(network, x.T.contiguous().T[::2]),
    "one row": lambda f, network, x: f(network, x[:1]),
    "no rows": lambda f, network, x: f(network, x[:0]),
    "meta": lambda f, network, x: f(network.to("meta"), x.to("meta")).shape,
    "NaN": lambda f, network, x: f(network, x.index_fill(0, torch.tensor([2]), torch.nan)),
    "one huge row": lambda f, network, x: f(network, x.index_fill(0, torch.tensor([2]), 1e15)),
    "written to": lambda f, network, x: torch.autograd.grad(f(network, x).relu_().sum(), network.w),
    "autocast": lambda f, network, x: torch.autocast("cpu")(f)(network.float(), x.float()),
}


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("use", USES)
def test_whatever_works_on_the_formula(use, is_large, request):
    if is_large:
        request.getfixturevalue("_kernels_at_every_size")
    found, expected = (
        USES[use](forward, *random_problem(9, 3, 5)[:2])
        for forward in (bk.TwoLayerReLU.forward, formula)
    )
    torch.testing.assert_close(found, expected, equal_nan=True)


@at_every_size
def test_changing_a_parameter_before_the_backward_pass_is_an_error_as_in_torch():
    network, x, _ = random_problem(9, 3, 5)
    outputs = on_kernels(network, x)
    with torch.no_grad():
        network.w.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        outputs.sum().backward()
