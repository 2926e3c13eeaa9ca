"""The two implementations of a problem, and the choice between them."""

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import beoskit as bk
from beoskit.labelled.batches import LabelledData
from beoskit.problems.choice import choose_problem
from beoskit.problems.labelled_objective import LabelledObjective
from support.problems import normal, random_problem

NETWORK, X, Y = random_problem(40, 6, 9)


def sequential(*first, outputs=1):
    torch.manual_seed(0)
    return nn.Sequential(*first, nn.Linear(6, 9), nn.ReLU(), nn.Linear(9, outputs)).double()


@pytest.mark.parametrize("route", ["cpu", "torch", "autograd"])
@pytest.mark.parametrize("frozen", [None, 0, 1, 2])
@pytest.mark.parametrize("build", [sequential, lambda: random_problem(40, 6, 9).network])
def test_value_and_gradient_at_any_vector(build, frozen, route):
    model = build()
    parts = [p.requires_grad_(i != frozen) for i, p in enumerate(model.parameters())]
    parts = [part for part in parts if part.requires_grad]
    problem = choose_problem(
        LabelledObjective(model, LabelledData(X, Y, 16), "mse", None), backend=route
    )
    assert torch.equal(problem.theta, parameters_to_vector(parts))
    vector = normal(len(problem.theta), seed=5)
    product = problem.hessian() @ vector

    theta = problem.theta + vector / 10
    found = problem.value_and_gradient(theta)
    vector_to_parameters(theta, parts)
    value = functional.mse_loss(model(X).flatten(), Y)
    gradient = parameters_to_vector(torch.autograd.grad(value, parts))
    torch.testing.assert_close(found, (value.item(), gradient))
    torch.testing.assert_close(problem.hessian() @ vector, product)


@pytest.mark.parametrize("loss", [nn.MSELoss(), functional.mse_loss, "half_sse"])
def test_what_is_plainly_the_same_stays_on_the_kernels(loss):
    model, x = sequential(nn.Flatten()), X.view(40, 2, 3)
    fused = bk.Hessian(model, x, Y[:, None], loss=loss)
    slow = bk.Hessian(model, x, Y[:, None], loss=loss, backend="autograd")
    assert fused.backend == "cpu"
    torch.testing.assert_close(fused @ torch.eye(73), slow @ torch.eye(73))


def hooked(register):
    model = sequential()
    getattr(model[0], register)(lambda *_: None)
    return model


@pytest.mark.filterwarnings("ignore:Full backward hook")
@pytest.mark.parametrize(
    ("model", "y", "options", "reason"),
    [
        (sequential(nn.Tanh()), Y, {}, "not a TwoLayerReLU or a Sequential"),
        (sequential(outputs=2), X[:, :2], {}, "more than one output"),
        (hooked("register_forward_hook"), Y, {}, "hooks"),
        (hooked("register_full_backward_hook"), Y, {}, "backward hooks"),
        (NETWORK, Y, {"loss": nn.MSELoss(reduction="sum")}, "the loss"),
        (NETWORK, Y, {"penalty": lambda model: model.v.square().sum()}, "penalty"),
    ],
)
def test_the_hessian_says_why_it_left_the_kernels(model, y, options, reason):
    hessian = bk.Hessian(model, X, y, **options)
    assert hessian.backend == "autograd"
    assert reason in hessian.backend_reason
    with pytest.raises(bk.InputError, match=reason):
        bk.Hessian(model, X, y, backend="cpu", **options)


def test_operators_add_and_scale():
    hessian, part = bk.Hessian(NETWORK, X, Y), bk.GaussNewton(NETWORK, X, Y, backend="autograd")
    identity = torch.eye(73)
    h, g = hessian @ identity, part @ identity
    torch.testing.assert_close((2 * hessian - part / 4 + -part) @ identity, 2 * h - 1.25 * g)
    for operator, matrix in [(-hessian, -h), (hessian - part, h - g), (h, h), (g.numpy(), g)]:
        found = bk.top_eigenpairs(operator, 2, tol=1e-8).values
        torch.testing.assert_close(found, torch.linalg.eigvalsh(matrix).flip(0)[:2])
    with pytest.raises(bk.InputError, match="cannot be combined"):
        hessian - bk.Hessian(nn.Linear(6, 1), X, Y)


def test_the_wrong_kind_of_thing_is_an_input_error():
    for bad in ("H", X, X[:6]):
        with pytest.raises(bk.InputError, match="symmetric"):
            bk.top_eigenpairs(bad)
    with pytest.raises(bk.InputError, match="Module"):
        bk.Hessian(torch.relu, X, Y)
    with pytest.raises(bk.InputError, match="Module"):
        bk.SharpnessMonitor(torch.relu, X, Y, loss="mse")
    with pytest.raises(bk.InputError, match="callback"):
        bk.train(NETWORK, X, Y, lr=0.1, steps=1, callback="print")


def test_so_is_a_model_that_fails_on_the_data():
    with pytest.raises(bk.InputError, match=r"failed on a batch.*shapes"):
        bk.Hessian(nn.Linear(5, 1), X, Y)


def test_sharpness_compares_and_formats_as_its_value():
    found = bk.sharpness(bk.TwoLayerReLU([[1.0]], [0.0], [2.0], 0.0), [[1.0]], [2.0])
    assert 9.9 < found < 10.1
    assert found.value <= found <= found
    assert f"{found:.2f}" == "10.00"


def test_results_print_as_one_short_line():
    results = [
        bk.sharpness(NETWORK, X, Y),
        bk.sharpness(NETWORK, X, Y, differentiable=True),
        bk.top_eigenpairs(bk.Hessian(NETWORK, X, Y)),
    ]
    for text in [show(result) for result in results for show in (str, repr, "{}".format)]:
        assert len(text) < 160
        assert "\n" not in text


def test_autocast_changes_no_answer():
    network, x, y = random_problem(40, 6, 9, dtype=torch.float32)

    def answers():
        hessian = bk.Hessian(network, x, y)
        return [
            bk.sharpness(network, x, y).value,
            bk.sharpness(network, x, y, backend="autograd").value,
            bk.sharpness(network, x, y, backend="torch").value,
            hessian.diagonal(),
            bk.top_eigenpairs(hessian @ torch.eye(73), 3).values,
            bk.halfspace_depth(x[:5], x).value,
            bk.halfspace_weight(x, x[:5], 0.1),
            bk.train(network, x, y, lr=0.1, steps=5).network.w,
        ]

    expected = answers()
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(answers(), expected, rtol=0, atol=0)
