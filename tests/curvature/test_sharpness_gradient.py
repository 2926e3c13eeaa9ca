"""Third derivatives, and the gradient of the sharpness. Truth is float64 differences."""

import copy

import pytest
import torch
from torch import nn
from torch.autograd import grad
from torch.autograd.function import once_differentiable
from torch.nn import functional
from torch.nn.utils import parameters_to_vector, parametrizations, vector_to_parameters
from torch.utils.checkpoint import checkpoint

import beoskit as bk
from beoskit.labelled.batches import LabelledData
from beoskit.problems.choice import choose_problem
from beoskit.problems.labelled_objective import LabelledObjective
from support.problems import Apply, four_spikes, normal, random_problem

X, Y = normal(12, 3, seed=0), normal(12, seed=1)
STEP = 1e-6


def mlp(*middle, activation=nn.Tanh, outputs=1):
    model = nn.Sequential(nn.Linear(3, 4), *middle, activation(), nn.Linear(4, outputs)).double()
    parts = list(model.parameters())
    vector_to_parameters(normal(len(parameters_to_vector(parts)), seed=2) / 2, parts)
    return model


def frozen(model, index):
    list(model.parameters())[index].requires_grad_(False)
    return model


def trainable(model):
    return [part for part in model.parameters() if part.requires_grad]


def found_gradient(model, x=X, y=Y, **options):
    value = bk.sharpness(model, x, y, differentiable=True, **options).value
    return parameters_to_vector(grad(value, trainable(model)))


def assert_matches_differences(model, x=X, y=Y, **options):
    options["tol"] = 1e-10
    gradient, theta = found_gradient(model, x, y, **options), parameters_to_vector(trainable(model))
    direction, values = normal(len(theta), seed=3), []
    for step in (STEP, -STEP):
        vector_to_parameters(theta.detach() + step * direction, trainable(model))
        values.append(bk.sharpness(model, x, y, **options).value)
    assert gradient @ direction == pytest.approx((values[0] - values[1]) / (2 * STEP), rel=1e-6)


def in_groups(layer, *shape):
    return [nn.Unflatten(1, shape), layer, nn.Flatten()]


MODELS = {
    "network": lambda: random_problem(1, 3, 5).network,
    "network without β": lambda: random_problem(1, 3, 5, beta=None).network,
    "dead neurons": lambda: random_problem(1, 3, 9, bias=3).network,
    "sequential": lambda: mlp(activation=nn.ReLU),
    "frozen weights": lambda: frozen(mlp(activation=nn.ReLU), 0),
    "frozen biases": lambda: frozen(mlp(activation=nn.ReLU), 1),
    "tanh": mlp,
    "frozen tanh": lambda: frozen(mlp(), 2),
    "shared": lambda: mlp(*[nn.Tanh(), nn.Linear(4, 4)] * 2),
    "unused": lambda: mlp(Apply(lambda m, x: x, nn.Linear(1, 1))),
    "weight_norm": lambda: mlp(parametrizations.weight_norm(nn.Linear(4, 4))),
    "checkpoint": lambda: mlp(
        nn.Tanh(), Apply(lambda m, x: checkpoint(m.layer, x, use_reentrant=False), nn.Linear(4, 4))
    ),
    "LayerNorm": lambda: mlp(nn.LayerNorm(4)),
    "BatchNorm": lambda: mlp(*in_groups(nn.BatchNorm1d(2), 2, 2)),
    "BatchNorm in eval": lambda: mlp(nn.BatchNorm1d(4).eval()),
    "InstanceNorm": lambda: mlp(*in_groups(nn.InstanceNorm1d(1, affine=True), 1, 4)),
    "transformer": lambda: mlp(
        *in_groups(nn.TransformerEncoderLayer(4, 2, 3, dropout=0, batch_first=True), 1, 4)
    ),
}


@pytest.mark.parametrize("build", MODELS.values(), ids=MODELS)
def test_any_model(build):
    assert_matches_differences(build(), loss="mse")


def test_batches_classes_and_a_penalty():
    model, classes = mlp(outputs=3), torch.arange(12) % 3
    options = {"batch_size": 5, "penalty": lambda _: model[0].weight.pow(4).sum() / 9}
    assert_matches_differences(model, X, classes, loss="cross_entropy", **options)


def test_a_path_norm_as_the_penalty():
    network, x, y = random_problem(2000, 3, 300)

    def penalty(model):
        return bk.weighted_path_norm(model, x, differentiable=True)

    vector = normal(1501, seed=5)
    slopes = grad(penalty(network), trainable(network)[:3], create_graph=True)
    expected = grad(parameters_to_vector(slopes) @ vector[:-1], trainable(network)[:3])
    found = (bk.Hessian(network, x, y, penalty=penalty) - bk.Hessian(network, x, y)) @ vector
    torch.testing.assert_close(found[:-1], parameters_to_vector(expected))


@pytest.mark.parametrize("name", ["frozen biases", "checkpoint"])
def test_every_pair_of_vectors_at_any_point(name):
    problem = choose_problem(
        LabelledObjective(MODELS[name](), LabelledData(X, Y, None), "mse", None)
    )
    *rows, direction, shift = normal(5, len(problem.theta), seed=4)
    rows, theta = torch.stack(rows), problem.theta + shift / 5
    ahead, behind = (problem.hessian(theta + step * direction) for step in (STEP, -STEP))
    expected = rows @ ((ahead - behind) @ rows.T) / (2 * STEP)
    found = problem.third_derivatives(theta, rows) @ direction
    torch.testing.assert_close(found, expected[*torch.triu_indices(3, 3)], rtol=1e-6, atol=0)


def test_a_problem_works_in_inference_mode():
    model = mlp()

    def answers():
        problem = choose_problem(LabelledObjective(model, LabelledData(X, Y, None), "mse", None))
        theta = problem.theta + 1
        found = problem.third_derivatives(theta, theta[None])
        return found, problem.value_and_gradient(theta), problem.hessian(theta) @ theta

    expected = answers()
    with torch.inference_mode():
        torch.testing.assert_close(answers(), expected)


def test_the_kernels_third_derivatives_on_every_backend(device, dtype):
    def thirds(backend, network, x, y):
        problem = choose_problem(
            LabelledObjective(network, LabelledData(x, y, None), "mse", None), backend=backend
        )
        rows = normal(2, len(problem.theta), seed=4, dtype=x.dtype, device=x.device)
        return problem.third_derivatives(problem.theta, rows)

    found = thirds("auto", *random_problem(130, 5, 70, dtype=dtype, device=device))
    expected = thirds("autograd", *random_problem(130, 5, 70))
    assert (found.dtype, found.device) == (dtype, device)
    assert found.cpu().dist(expected) < 100 * torch.finfo(dtype).eps * expected.norm()


@pytest.mark.parametrize("offset", [0, 1e4])
@pytest.mark.parametrize("name", ["sequential", "tanh"])
def test_float32_even_with_labels_far_from_zero(name, offset):
    model = MODELS[name]().float()
    model[-1].bias.data += offset
    x, y = X.float(), Y.float() + offset
    with torch.autocast("cpu"):
        found = found_gradient(model, x, y)
    expected = found_gradient(copy.deepcopy(model).double(), x.double(), y.double(), tol=1e-10)
    assert found.dtype == torch.float32
    assert found.dist(expected) < 1e-3 * expected.norm()


def test_a_repeated_eigenvalue_is_warned_of():
    network, x, y = four_spikes(beta=None)
    with pytest.warns(bk.BeoskitWarning, match="repeated") as caught:
        found = bk.sharpness(network, x, y, differentiable=True)
    assert caught[0].filename == __file__
    assert float(found) == pytest.approx(0.75)


class Slope(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.cos()

    @staticmethod
    @once_differentiable
    def backward(ctx, slopes):
        return -slopes * ctx.saved_tensors[0].sin()


class TwiceDifferentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.sin()

    @staticmethod
    def backward(ctx, slopes):
        return slopes * Slope.apply(*ctx.saved_tensors)


@pytest.mark.parametrize(
    "function", [TwiceDifferentiable.apply, lambda x: torch.layer_norm(x, [4])]
)
def test_a_third_derivative_that_torch_gets_wrong_is_refused(function, dtype):
    model = mlp(Apply(lambda _, x: function(x))).to(dtype)
    assert bk.sharpness(model, X, Y) > 0
    with pytest.raises(bk.InputError, match=r"third derivative.*layer '1'"):
        bk.sharpness(model, X, Y, differentiable=True)
    with pytest.raises(bk.InputError, match="third derivative"):
        bk.central_flow(model, X, Y, lr=1e-3, steps=1)


@pytest.mark.parametrize("name", ["network", "tanh"])
def test_the_value_is_a_tensor_with_one_derivative(name):
    model = MODELS[name]()
    found, parts = bk.sharpness(model, X, Y, differentiable=True), trainable(model)
    assert f"{found:.3f}" == f"{bk.sharpness(model, X, Y):.3f}"
    assert found.value.shape == ()
    assert 0 < found <= found
    once = grad(found.value, parts, create_graph=True)
    torch.testing.assert_close(grad(3 * found.value, parts), [3 * part for part in once])
    with pytest.raises(bk.InputError, match="no second derivative"):
        (once[0].sum() + parts[0].square().sum()).backward()
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert not bk.sharpness(model, X, Y, differentiable=True).value.requires_grad


class WeightedLoss(nn.Linear):
    def __init__(self):
        super().__init__(1, 1)

    def forward(self, outputs, y):
        return (super().forward(outputs)[:, 0] - y).square().mean()


def test_a_gradient_that_would_be_lost_is_refused():
    other = torch.ones((), dtype=torch.float64, requires_grad=True)
    held = mlp(Apply(lambda m, x: x * m.gain))
    held[1].gain = 2 * other
    for model, x, y, options in [
        (MODELS["network"](), X * other, Y, {}),
        (mlp(), X, Y * other, {}),
        (mlp(), X, Y, {"loss": lambda o, y: other * functional.mse_loss(o[:, 0], y)}),
        (mlp(), X, Y, {"loss": WeightedLoss().double()}),
        (mlp(), X, Y, {"penalty": lambda model: other * model[0].bias.square().sum()}),
        (held, X, Y, {}),
    ]:
        with pytest.raises(bk.InputError, match="requires a gradient"):
            bk.sharpness(model, x, y, differentiable=True, **options)


def test_the_gradient_reaches_whatever_made_the_parameters():
    model, scale = mlp(), torch.ones((), dtype=torch.float64, requires_grad=True)
    outer = Apply(lambda m, x: bk.sharpness(m.layer, x, Y, differentiable=True).value, model)
    parts = {name: scale * part.detach() for name, part in outer.named_parameters()}
    (found,) = grad(torch.func.functional_call(outer, parts, X), scale)
    torch.testing.assert_close(found, found_gradient(model) @ parameters_to_vector(parts.values()))


def test_every_penalty_serves_in_a_compiled_step():
    def penalty(network):
        found = bk.sharpness(network, X, Y, differentiable=True).value
        found = found + bk.halfspace_weight(X, network.w, network.b, differentiable=True).sum()
        found = found + bk.weighted_path_norm(network, X, differentiable=True)
        return found + bk.path_norm(network, differentiable=True)

    network = MODELS["network"]()
    found = grad(torch.compile(penalty, backend="eager")(network), network.w)
    torch.testing.assert_close(found, grad(penalty(network), network.w))
