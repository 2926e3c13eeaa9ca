"""Convolutions on the kernels, against autograd on torch's own layers."""

import copy

import pytest
import torch
from torch import nn, optim
from torch.nn import functional

import beoskit as bk
from beoskit._kernels.backends import choose_backend
from beoskit.two_layer import forward
from support.convolutions import CLASSES, IMAGES, TARGETS, pooled, small
from support.fresh_process import printed_by, reads_memory
from support.problems import normal


def matrix(operator):
    return (operator @ torch.eye(operator.shape[0])).cpu()


def assert_as_autograd(model, x, y, kind=bk.Hessian, **options):
    fast, plain = (kind(model, x, y, backend=name, **options) for name in ("auto", "autograd"))
    assert (fast.backend, plain.backend) == (choose_backend(fast.device).name, "autograd")
    torch.testing.assert_close(matrix(fast), matrix(plain))


LAYERS = {
    "plain": lambda: nn.Conv2d(2, 3, 3),
    "no bias": lambda: nn.Conv2d(2, 3, (1, 2), bias=False),
    "strides": lambda: nn.Conv2d(2, 3, (2, 3), stride=(2, 3)),
    "padding": lambda: nn.Conv2d(2, 3, 2, padding=(2, 1), stride=2),
    "dilation": lambda: nn.Conv2d(2, 3, 2, dilation=(3, 2), padding="valid"),
    "same": lambda: nn.Conv2d(2, 3, (2, 4), padding="same", dilation=(3, 1)),
    "one patch": lambda: nn.Conv2d(2, 2, (5, 6)),
    **{
        mode: lambda mode=mode: nn.Conv2d(2, 3, (3, 2), padding="same", padding_mode=mode)
        for mode in ("reflect", "replicate", "circular")
    },
    "signals": lambda: nn.Conv1d(2, 3, 4, stride=3, padding=2, dilation=2),
}


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("layer", LAYERS)
def test_every_setting_of_the_convolution(layer):
    model = pooled(LAYERS[layer](), bias=layer != "no bias")
    assert_as_autograd(model, IMAGES.flatten(2) if layer == "signals" else IMAGES, TARGETS)


@pytest.mark.parametrize("kind", [bk.Hessian, bk.GaussNewton])
def test_every_backend(device, kind):
    assert_as_autograd(small().to(device), IMAGES, CLASSES, kind, loss="cross_entropy")


@pytest.mark.parametrize(
    ("outputs", "y", "options"),
    [
        (1, CLASSES % 2, {"loss": "logistic", "batch_size": 4}),
        (3, TARGETS, {"loss": nn.HuberLoss(), "batch_size": 4}),
        (3, TARGETS, {"penalty": lambda model: model[0].weight.pow(4).sum()}),
    ],
)
def test_any_loss_in_any_batches(outputs, y, options):
    model = small(outputs)
    model[0].bias.requires_grad_(False)
    assert_as_autograd(model, IMAGES.contiguous(memory_format=torch.channels_last), y, **options)


def test_images_in_several_parts_that_are_not_kept(monkeypatch):
    monkeypatch.setattr(forward, "_NUMBERS_AT_ONCE", 400)
    monkeypatch.setattr(forward, "_NUMBERS_KEPT", 0)
    assert_as_autograd(small(), IMAGES, TARGETS)


def test_few_patches(monkeypatch):
    monkeypatch.setattr(forward, "_SMALL_SUMS", 0)
    assert_as_autograd(pooled(nn.Conv2d(2, 3, 4), 1), IMAGES, TARGETS[:, 0])
    hessian = bk.Hessian(pooled(nn.Conv2d(2, 3, 4)), IMAGES, TARGETS)
    assert (hessian.backend, "fewer patches" in hessian.backend_reason) == ("autograd", True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_narrow_dtypes(dtype):
    model = small().to(dtype)
    expected = matrix(bk.Hessian(copy.deepcopy(model).double(), IMAGES.float(), TARGETS))
    for backend in ("cpu", "torch"):
        hessian = bk.Hessian(model, IMAGES.float(), TARGETS, backend=backend)
        assert hessian.backend == backend
        assert matrix(hessian).dist(expected) < 1e-5 * expected.norm()


class Standardised(nn.Conv2d):
    def _conv_forward(self, x, weight, bias):
        return super()._conv_forward(x, weight / weight.std(), bias)


def changed(place, layer):
    model = small()
    model[place] = layer.double()
    return model


def hooked():
    model = small()
    model[0].weight.register_hook(lambda slope: slope)
    return model


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (changed(0, nn.Conv2d(2, 4, 2, groups=2)), "has groups"),
        (changed(0, Standardised(2, 4, 2)), "it is not a"),
        (changed(2, nn.AdaptiveMaxPool2d(1)), "it is not a"),
        (changed(2, nn.AdaptiveAvgPool2d((1, None)))[:4].append(nn.Linear(20, 3).double()), "pool"),
        (hooked(), "a parameter has a hook"),
    ],
)
def test_what_the_kernels_would_get_wrong_goes_to_autograd(model, reason):
    hessian = bk.Hessian(model, IMAGES, TARGETS)
    assert (hessian.backend, reason in hessian.backend_reason) == ("autograd", True)
    with pytest.raises(bk.InputError, match=reason):
        bk.Hessian(model, IMAGES, TARGETS, backend="cpu")


def test_an_objective_with_and_without_a_derivative_in_the_images():
    def sensitivity(model, x):
        return torch.autograd.grad(model(x).square().sum(), x, create_graph=True)[0].square().sum()

    model, x = small(), IMAGES.clone().requires_grad_()
    for objective, backend in [
        (bk.Objective(model, IMAGES.split(5), loss=lambda m, x: m(x).cos().sum()), "cpu"),
        (bk.Objective(model, [x], loss=sensitivity), "autograd"),
    ]:
        assert bk.Hessian(objective).backend == backend
        expected = matrix(bk.Hessian(objective, backend="autograd"))
        torch.testing.assert_close(matrix(bk.Hessian(objective)), expected)
    assert "forward" not in vars(model)


def test_the_gradient_of_the_sharpness():
    model = small()
    fast, plain = (
        torch.autograd.grad(
            bk.sharpness(
                model, IMAGES, TARGETS, backend=name, differentiable=True, tol=1e-10
            ).value,
            list(model.parameters()),
        )
        for name in ("cpu", "autograd")
    )
    torch.testing.assert_close(fast, plain)


@pytest.mark.parametrize("batch_size", [None, 4])
@pytest.mark.parametrize("make", [optim.SGD, optim.Adam])
def test_training_and_the_monitor_run_no_convolution(make, batch_size, monkeypatch, tmp_path):
    model, order = small(), torch.Generator().manual_seed(0)
    optimizer = make(model.parameters(), lr=0.1)
    for rows in torch.randperm(9, generator=order).split(4) if batch_size else [slice(9)] * 3:
        optimizer.zero_grad()
        functional.cross_entropy(model(IMAGES[rows]), CLASSES[rows]).backward()
        optimizer.step()
    top = bk.sharpness(model, IMAGES, CLASSES, loss="cross_entropy", backend="autograd").value

    monkeypatch.delattr(functional, "conv2d")
    options = {"loss": "cross_entropy", "optimizer": make, "batch_size": batch_size, "lr": 0.1}
    options |= {"sharpness_every": 3, "heldout": (-IMAGES, CLASSES), "checkpoint": tmp_path / "c"}
    for steps in (1, 3):
        run = bk.train(small(), IMAGES, CLASSES, steps=steps, **options)
    torch.testing.assert_close(run.network.state_dict(), model.state_dict())
    assert "forward" not in vars(run.network)
    monitor = bk.SharpnessMonitor(model, IMAGES, CLASSES, loss="cross_entropy", optimizer=optimizer)
    found = run.history.sharpness[3], monitor.history.sharpness[0]
    assert found == pytest.approx([top] * 2, rel=1e-3)


def test_images_that_do_not_fit():
    for x in (IMAGES[:, :1], IMAGES[:, :, :1], IMAGES[:, 0]):
        with pytest.raises(bk.InputError, match="failed on a batch"):
            bk.sharpness(small(), x, TARGETS)


@reads_memory
@pytest.mark.large
@pytest.mark.slow
def test_no_float_is_stored_for_a_patch_and_a_neuron():
    code = """
import torch, beoskit as bk
from torch import nn
layers = nn.Conv2d(1, 256, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(256, 10)
def train(n):
    x, y = torch.rand(n, 1, 28, 28), torch.randint(10, [n])
    bk.train(nn.Sequential(*layers), x, y, lr=0.1, steps=1, loss="cross_entropy", sharpness_every=1)
train(2)
before = peak_bytes()
train(3000)
print((peak_bytes() - before) / (3000 * 26 * 26 * 256))
"""
    assert float(*printed_by(code)) < 0.5


class TestPatches:
    @pytest.mark.parametrize(("size", "stride"), [(3, 1), ((2, 3), 2), (5, (1, 3))])
    def test_they_are_torch_s(self, size, stride):
        expected = functional.unfold(IMAGES, size, stride=stride).mT
        assert torch.equal(bk.patches(IMAGES.numpy(), size, stride=stride), expected)
        one_channel = expected[..., : expected.shape[2] // 2]
        assert torch.equal(bk.patches(IMAGES[:, 0], size, stride), one_channel)

    def test_signals_and_bytes(self):
        signals = normal(4, 2, 7, seed=0)
        expected = functional.unfold(signals[:, :, None], (1, 3), stride=2).mT
        assert torch.equal(bk.patches(signals, (3,), 2), expected)
        assert bk.patches(torch.tensor([[1, 2, 3]]).byte(), [2]).tolist() == [[[1, 2], [2, 3]]]

    @pytest.mark.parametrize(
        ("images", "size", "message"),
        [
            (IMAGES, 6, "larger than the images"),
            (IMAGES, 0, "size must be"),
            (IMAGES, 2.5, "size must be"),
            (IMAGES.flatten(1), 3, r"shape \(9, 60\)"),
            (IMAGES[:0], 3, "shape"),
            (IMAGES / 0, 3, "inf"),
        ],
    )
    def test_bad_input(self, images, size, message):
        with pytest.raises(bk.InputError, match=message):
            bk.patches(images, size)
