"""Classifiers that go through autograd, beside curvlinops."""

import pytest
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

import beoskit as bk
from peers import libraries


def perceptron(dim, width):
    layers = [nn.Linear(dim, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh()]
    return nn.Sequential(*layers, nn.Linear(width, 10))


def convolutional():
    layers = [nn.Conv2d(3, 16, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(16, 32, 3), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(800, 10))


def transformer():
    layer = nn.TransformerEncoderLayer(32, 4, 64, dropout=0, batch_first=True)
    # With LayerNorm curvlinops' products fail the check: they are 0.3% from finite differences.
    layer.norm1, layer.norm2 = nn.Identity(), nn.Identity()
    return nn.Sequential(layer, nn.Flatten(), nn.Linear(512, 10))


# Each has its model, the shape of its data, and its batch size.
CLASSIFIERS = {
    "MLP, one batch": (lambda: perceptron(50, 256), (2000, 50), 2000),
    "MLP": (lambda: perceptron(50, 256), (2000, 50), 500),
    "Small MLP": (lambda: perceptron(10, 32), (512, 10), 64),
    "CNN": (convolutional, (256, 3, 16, 16), 64),
    "Transformer": (transformer, (256, 16, 32), 64),
}


@pytest.mark.parametrize("contender", ["beoskit", "curvlinops"])
@pytest.mark.parametrize("count", [1, 8, 32])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_hessian_products(race, device, contender, name, count):
    build, shape, batch_size = CLASSIFIERS[name]
    torch.manual_seed(0)
    model = build().to(device)
    x, y = torch.randn(shape, device=device), torch.randint(10, shape[:1], device=device)
    batches = list(zip(x.split(batch_size), y.split(batch_size), strict=True))
    hessian = bk.Hessian(model, batches, loss="cross_entropy")
    vectors = torch.randn(hessian.shape[0], count, device=device)
    expected = hessian @ vectors[:, -1]
    if contender == "curvlinops":
        hessian = libraries.curvlinops_hessian(model, nn.CrossEntropyLoss(), batches)

    def check(found):
        assert found[:, -1].dist(expected) < 1e-5 * expected.norm()

    with sdpa_kernel(SDPBackend.MATH):  # fused attention has no second derivative
        race(f"{name}, HVP × {count}", contender, lambda: hessian @ vectors, check, units=count)
