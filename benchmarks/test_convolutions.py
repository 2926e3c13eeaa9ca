"""A two-layer convolution with ten classes, beside autograd on nn.Conv2d.

Run it with MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=8000000000, so that freed memory is kept.
Autograd races in both memory formats, and the faster counts.
"""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional

import beoskit as bk
from peers import lanczos

# Images, channels, their side, and filters.
SHAPES = {"28×28": (256, 1, 28, 256), "3×32×32": (128, 3, 32, 512)}
FORMATS = {"autograd": torch.contiguous_format, "channels last": torch.channels_last}
ENTROPY, STEPS = {"loss": "cross_entropy"}, {"beoskit": 100, "autograd": 3, "channels last": 3}

pytestmark = [
    pytest.mark.parametrize("contender", ["beoskit", *FORMATS]),
    pytest.mark.parametrize("shape", SHAPES),
]


@pytest.fixture
def case(shape, contender, device):
    n, channels, side, width = SHAPES[shape]
    torch.manual_seed(0)
    layers = nn.Conv2d(channels, width, 3), nn.ReLU(inplace=True), nn.AdaptiveAvgPool2d(1)
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(width, 10))
    x, y = (
        torch.randn(n, channels, side, side, device=device),
        torch.randint(10, [n], device=device),
    )
    layout = FORMATS.get(contender, torch.contiguous_format)
    return model.to(device, memory_format=layout), x.contiguous(memory_format=layout), y


def by_autograd(model, x, y):
    """Return the product with a flat vector, on a graph that is built once."""
    parts = list(model.parameters())
    slopes = torch.autograd.grad(functional.cross_entropy(model(x), y), parts, create_graph=True)

    def multiply(vector):
        own = [
            v.view(p.shape)
            for v, p in zip(vector.split([p.numel() for p in parts]), parts, strict=True)
        ]
        products = torch.autograd.grad(slopes, parts, own, retain_graph=True)
        return torch.cat([each.flatten() for each in products])

    return multiply


def test_a_product(race, case, shape, contender):
    hessian = bk.Hessian(*case, **ENTROPY)
    vector = torch.randn(hessian.shape[0], device=hessian.device)
    expected = hessian @ vector
    multiply = hessian.__matmul__ if contender == "beoskit" else by_autograd(*case)

    def check(found):
        assert found.dist(expected) < 1e-4 * expected.norm()

    race(f"Convolution on {shape}, one HVP", contender, lambda: multiply(vector), check)


def test_the_sharpness(race, case, shape, contender):
    hessian = bk.Hessian(*case, **ENTROPY)
    top = bk.top_eigenpairs(hessian, tol=1e-6).values.item()
    start = functional.normalize(torch.randn(1, hessian.shape[0], device=hessian.device))

    def by_lanczos(multiply, steps):
        return lanczos.from_start(lambda row: lambda: multiply(row[0])[None], start, steps)()

    def is_right(value):
        return value == pytest.approx(top, rel=1e-4)

    steps = next(k for k in lanczos.STEPS if is_right(by_lanczos(hessian.__matmul__, k)))

    def solve():
        if contender == "beoskit":
            return bk.sharpness(*case, **ENTROPY).value
        return by_lanczos(by_autograd(*case), steps)

    def check(found):
        assert is_right(found)

    race(f"Convolution on {shape}, sharpness from scratch", contender, solve, check)


def test_a_step(race, case, shape, contender):
    (start, x, y), steps = case, STEPS[contender]

    def ours():
        return bk.train(start, x, y, lr=0.1, steps=steps, **ENTROPY).history.loss[2]

    def autograd():
        model = copy.deepcopy(start)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(steps):
            optimizer.zero_grad()
            (value := functional.cross_entropy(model(x), y)).backward()
            optimizer.step()
        return value.item()

    def check(found):
        expected = bk.train(start, x, y, lr=0.1, steps=2, **ENTROPY).history.loss[2]
        assert found == pytest.approx(expected, rel=1e-5)

    call = ours if contender == "beoskit" else autograd
    race(f"Convolution on {shape}, a step of train", contender, call, check, units=steps)
