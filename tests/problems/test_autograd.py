import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss
from torch.nn.utils import parameters_to_vector
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

import beoskit as bk
from support import reference
from support.fresh_process import printed_by
from support.problems import Apply, normal, random_problem

X = normal(7, 3, seed=0)
CLASSES = torch.tensor([0, 1, 1, 0, 1, 1, 1])


def deep(*middle):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 4), *middle, nn.Tanh(), nn.Linear(4, 2)).double()


def dense(operator):
    """Many vectors at once take another route than one does, and the two must agree."""
    identity = torch.eye(operator.shape[0])
    matrix = operator @ identity
    torch.testing.assert_close(torch.stack([operator @ column for column in identity], 1), matrix)
    return matrix.cpu()


def as_function(model, x):
    trainable = {name: p for name, p in model.named_parameters() if p.requires_grad}

    def outputs(theta):
        parts = theta.split([p.numel() for p in trainable.values()])
        given = {
            name: part.view_as(p) for (name, p), part in zip(trainable.items(), parts, strict=True)
        }
        return torch.func.functional_call(model, given, x)

    return outputs, parameters_to_vector(trainable.values()).detach()


def expected_hessian(model, x, y, loss):
    outputs, theta = as_function(model, x)
    return torch.autograd.functional.hessian(lambda theta: loss(outputs(theta), y), theta)


WEIGHTED = nn.CrossEntropyLoss(torch.tensor([1.0, 5.0]).double())
LOSSES = [
    ("mse", mse_loss, X[:, :2]),
    ("half_mse", lambda f, y: mse_loss(f, y) / 2, X[:, :2]),
    ("cross_entropy", cross_entropy, CLASSES),
    ("cross_entropy", cross_entropy, torch.tensor([0, 1, 1, -100, -100, -100, 1])),
    ("cross_entropy", cross_entropy, X[:, :2].softmax(1)),
    (WEIGHTED, WEIGHTED, CLASSES),
    (nn.HuberLoss(reduction="sum"), nn.HuberLoss(reduction="sum"), X[:, :2]),
    (lambda f, y: (f - y).cosh().mean(), lambda f, y: (f - y).cosh().mean(), X[:, :2]),
]


@pytest.mark.parametrize(("given", "loss", "y"), LOSSES)
@pytest.mark.parametrize("batching", ["none", "size", "loader"])
def test_both_matrices_of_a_deep_model(given, loss, y, batching):
    model = deep()
    model[0].bias.requires_grad_(False)
    data = (
        [DataLoader(TensorDataset(X, y), batch_size=3, shuffle=True)]
        if batching == "loader"
        else [X, y]
    )
    options = {"loss": given, "batch_size": 3 if batching == "size" else None}
    torch.testing.assert_close(
        dense(bk.Hessian(model, *data, **options)), expected_hessian(model, X, y, loss)
    )

    outputs, theta = as_function(model, X)
    jacobian = torch.autograd.functional.jacobian(outputs, theta).flatten(0, 1)
    outer = torch.autograd.functional.hessian(lambda f: loss(f, y), outputs(theta)).view(14, 14)
    torch.testing.assert_close(
        dense(bk.GaussNewton(model, *data, **options)), jacobian.T @ outer @ jacobian
    )


def test_the_model_s_device_governs(gpu):
    hessian = bk.Hessian(
        deep().to(gpu), X.numpy(), CLASSES.numpy(), loss="cross_entropy", batch_size=4
    )
    assert (hessian.backend, (hessian @ torch.ones(26)).device) == ("autograd", gpu)
    torch.testing.assert_close(dense(hessian), expected_hessian(deep(), X, CLASSES, cross_entropy))


@pytest.mark.parametrize("batch_size", [None, 3])
def test_it_is_a_snapshot_and_changes_nothing(batch_size):
    model, x = deep(nn.BatchNorm1d(4), nn.Dropout()).eval(), X.clone()
    expected = expected_hessian(model, x, CLASSES, cross_entropy)
    with torch.inference_mode():
        hessian = bk.Hessian(model, x, CLASSES, loss="cross_entropy", batch_size=batch_size)
    for tensor in (*model.state_dict().values(), x):
        tensor.add_(1)
    model.train()
    with torch.no_grad():
        torch.testing.assert_close(dense(hessian), expected)
    assert all(part.training for part in model.modules())
    assert all(part.grad is None for part in model.parameters())


def test_batch_statistics_of_the_full_batch_are_not_random():
    model = deep(nn.BatchNorm1d(4))
    found = dense(bk.Hessian(model, X, CLASSES, loss="cross_entropy"))
    assert not model[1].running_mean.any()
    torch.testing.assert_close(found, expected_hessian(model, X, CLASSES, cross_entropy))


@pytest.mark.parametrize(
    ("model", "y", "options", "message"),
    [
        (deep(Apply(lambda _, x: x * torch.rand(4))), X[:, :2], {}, "even in evaluation mode"),
        (deep(nn.BatchNorm1d(4)), X[:, :2], {"batch_size": 4}, "'1' uses batch statistics"),
        (deep(), CLASSES, {}, "one label for each output"),
        (deep(), CLASSES + 1, {"loss": "cross_entropy"}, "a class from 0 to 1"),
        (deep(), X[:, :2], {"loss": nn.L1Loss(reduction="none")}, "must return one number"),
    ],
)
def test_what_has_no_hessian_gets_a_message(model, y, options, message):
    state = torch.get_rng_state()
    with pytest.raises(bk.InputError, match=message):
        bk.Hessian(model, X, y, **options)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("other", [0, -100])
@pytest.mark.parametrize("label", [-1, 2, 0.5, -100.5])
def test_a_label_that_is_no_class_is_refused_also_beside_ignored_ones(label, other):
    y = torch.tensor([0, 1, other, label, 1, 1, 1])
    with pytest.raises(bk.InputError, match="a class from 0 to 1"):
        bk.Hessian(deep(), X, y, loss="cross_entropy")


def test_tokens_attention_and_unused_parameters():
    torch.manual_seed(0)
    attention = nn.TransformerEncoderLayer(4, 2, 4, batch_first=True)
    model = (
        nn.Sequential(nn.Embedding(5, 4), attention, nn.Flatten(), nn.Linear(8, 2)).double().eval()
    )
    model.unused = nn.Parameter(torch.ones(2).double())
    matrix = dense(bk.Hessian(model, [[0, 1], [4, 2]], [0, 1], loss="cross_entropy"))
    torch.testing.assert_close(matrix, matrix.T)
    assert not matrix[:2].any()
    assert matrix[2:10].any()


class Cube(torch.autograd.Function):
    """It has no `setup_context`, which torch.func needs."""

    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, slope):
        return 3 * ctx.saved_tensors[0] ** 2 * slope


def read_the_slope(_, x):
    x.register_hook(lambda slope: slope if slope.isfinite().all() else 0 * slope)
    return x


def keep_the_activations(module, x):
    module.last = x
    return x


LAYERS = {
    "function": lambda: Apply(lambda _, x: Cube.apply(x)),
    "checkpoint": lambda: Apply(lambda _, x: checkpoint(torch.sin, x, use_reentrant=False)),
    "branch in backward": lambda: Apply(read_the_slope),
    "NumPy": lambda: Apply(lambda _, x: x * torch.from_numpy(x.detach().numpy() > 0)),
    "harmless detach": lambda: Apply(lambda _, x: (x - x.data.amax(1, True)).softmax(1)),
    "in place": lambda: nn.SiLU(inplace=True),
    "layer norm": lambda: nn.LayerNorm(4),
    "group norm": lambda: nn.GroupNorm(1, 4),
    "PReLU": nn.PReLU,
    "LSTM": lambda: Apply(
        lambda m, x: m.layer(x[..., None])[0][..., 0], nn.LSTM(1, 1, 1, True, True)
    ),
    "convolution": lambda: nn.Sequential(
        nn.Unflatten(1, (1, 2, 2)), nn.Conv2d(1, 4, 2, padding=1), nn.MaxPool2d(3), nn.Flatten()
    ),
}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("layer", LAYERS)
def test_layers_that_vmap_may_not_follow(layer):
    model = deep(LAYERS[layer]())
    found = dense(bk.Hessian(model, X, CLASSES, loss="cross_entropy", batch_size=4))
    torch.testing.assert_close(found, expected_hessian(model, X, CLASSES, cross_entropy))


def test_nothing_is_left_on_the_model():
    model = deep(Apply(keep_the_activations))
    dense(bk.Hessian(model, X, X[:, :2]))
    assert not hasattr(model[1], "last")


@pytest.mark.parametrize(("rows", "groups"), [(100, [8]), (400_000, [4, 4]), (800_000, [])])
def test_vectors_go_together_only_where_that_takes_little_memory(rows, groups, monkeypatch):
    hessian = bk.Hessian(deep().float(), torch.ones(rows, 3), torch.zeros(rows, 2))
    hessian @ torch.ones(26, 4)
    sizes, vmap = [], torch.vmap

    def counting_vmap(function):
        return lambda parts: sizes.append(len(parts[0])) or vmap(function)(parts)

    monkeypatch.setattr(torch, "vmap", counting_vmap)
    hessian @ torch.ones(26, 8)
    assert sizes == groups


def test_no_vectors_and_no_counted_rows():
    hessian = bk.Hessian(deep(), X, torch.full([7], -100), loss="cross_entropy")
    assert (hessian @ torch.ones(26, 0)).shape == (26, 0)
    assert not dense(hessian).any()


def test_labels_and_output_bias_far_from_zero():
    network, x, y = random_problem(30, 3, 5, beta=1e4, dtype=torch.float32)
    expected = reference.hessian(network, x, y + 1e4)
    found = dense(bk.Hessian(network, x, y + 1e4, backend="autograd"))
    assert torch.linalg.matrix_norm(found - expected, 2) < 1e-5 * torch.linalg.matrix_norm(
        expected, 2
    )


def test_the_exact_trace_points_to_the_estimator():
    with pytest.raises(NotImplementedError, match="estimate_trace"):
        bk.Hessian(deep(), X, X[:, :2]).trace()


def with_shared_parts(kind):
    torch.manual_seed(0)
    block, twin, norm = nn.Linear(3, 3), nn.Linear(3, 3), nn.BatchNorm1d(3)
    twin.weight = block.weight
    inner = nn.Sequential(block, nn.Tanh())
    layers = {
        "layer": [block, nn.Tanh(), block, nn.Tanh()],
        "nested": [inner, inner, block, nn.Tanh()],
        "weight": [block, nn.Tanh(), twin, nn.Tanh()],
        "buffers": [norm, block, nn.Tanh(), norm],
    }
    return nn.Sequential(*layers[kind], nn.Linear(3, 1)).double()


@pytest.mark.parametrize("kind", ["layer", "nested", "weight", "buffers"])
def test_a_model_that_shares_parts_is_measured_and_goes_on_training(kind):
    measured, alone, y = with_shared_parts(kind), with_shared_parts(kind), X[:, :1]
    before = measured.state_dict(keep_vars=True)
    matrix = dense(bk.Hessian(measured, X, y, loss="mse"))
    after = measured.state_dict(keep_vars=True)
    assert all(after[name] is part for name, part in before.items())
    for model in (measured, alone):
        mse_loss(model(X), y).backward()
        torch.optim.SGD(model.parameters(), lr=0.1).step()
    torch.testing.assert_close(measured.state_dict(), alone.state_dict(), rtol=0, atol=0)

    fresh = with_shared_parts(kind)
    parts = list(fresh.parameters())
    gradient = torch.autograd.grad(mse_loss(fresh(X), y), parts, create_graph=True)
    first_row = torch.autograd.grad(gradient[0].flatten()[0], parts, materialize_grads=True)
    torch.testing.assert_close(matrix[0], parameters_to_vector(first_row))


def convolutions_use_tf32():
    cudnn = torch.backends.cudnn
    return cudnn.conv.fp32_precision == "tf32" if hasattr(cudnn, "conv") else cudnn.allow_tf32


def test_convolutions_do_not_round_to_tf32_and_the_setting_is_put_back(gpu):
    seen, before = [], convolutions_use_tf32()
    model = deep(Apply(lambda _, x: seen.append(convolutions_use_tf32()) or x)).to(gpu)
    bk.Hessian(model, X, CLASSES, loss="cross_entropy") @ torch.ones(26)
    assert (seen[-1], convolutions_use_tf32()) == (False, before)


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="torch has one switch")
def test_convolutions_still_follow_torch_s_general_precision_afterwards():
    code = """
import torch
from beoskit._base.devices import exact_convolutions
def choose():
    torch.backends.fp32_precision = "ieee"
    print(torch.backends.cudnn.conv.fp32_precision)
    torch.backends.fp32_precision = "none"
choose()
with exact_convolutions(torch.device("cuda")):
    pass
choose()
"""
    before, after = printed_by(code)
    assert after == before
