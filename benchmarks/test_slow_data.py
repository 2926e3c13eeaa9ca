"""Data that is slow unless the kernels take care, against generic data of its size."""

import time

import pytest
import torch

import beoskit as bk
from peers import ours
from workloads import Shape, best_seconds, hyperplanes, problem, unit_vectors

SHAPE = Shape(2000, 50, 512)
DIRECTIONS = 8000
SECONDS_FOR_RATIO = 0.5


def with_entries(x, index, values):
    x = x.clone()
    x[index] = values
    return x


def one_hot(x):
    return torch.eye(x.shape[1])[x.argmax(1)]


DATA = {
    "generic": lambda x: x,
    "one-hot rows": one_hot,
    "all-zero data": torch.zeros_like,
    "subnormal data": lambda x: x * 1e-40,
    "binary data": lambda x: (x > 0).float(),
    "one row times 1e12": lambda x: with_entries(x, 7, x[7] * 1e12),
    "one cell of 999999": lambda x: with_entries(x, (7, 3), 999999),
    "999999 in a tenth of a column": lambda x: with_entries(x, (slice(None, None, 10), 3), 999999),
}
DIRECTIONS_OF = {"one-hot rows": one_hot, "binary data": torch.sign}


def weights(name, grid):
    """Thresholds are zero, or a grid that includes it, so that discrete data ties."""
    x = DATA[name](problem(SHAPE, "cpu")[1])
    u = hyperplanes(SHAPE, DIRECTIONS // 8 if grid else DIRECTIONS, "cpu")[0]
    t = torch.arange(-32, 32, dtype=torch.float64)[None] / 100 if grid else 0.0
    scale = 1e-40 if name == "subnormal data" else 1
    return ours.halfspace_weights(x, DIRECTIONS_OF.get(name, torch.clone)(u), t * scale)


def descent(name):
    """The steps are small enough for any of the data."""
    network, x, y = problem(SHAPE, "cpu")
    return ours.descent(network, DATA[name](x), y, 1e-30, 20)


def hessian_product(name):
    network, x, y = problem(SHAPE, "cpu")
    x, vectors = DATA[name](x), unit_vectors(network, 1)
    return lambda: bk.Hessian(network, x, y, loss="mse") @ vectors[0]


JOBS = {
    "g": lambda name: weights(name, grid=False),
    "A grid of thresholds": lambda name: weights(name, grid=True),
    "GD": descent,
    "A Hessian and one HVP": hessian_product,
}


def report(note, job, slow, generic):
    assert torch.as_tensor(slow()).isfinite().all()
    times, end = [], time.perf_counter() + SECONDS_FOR_RATIO
    while time.perf_counter() < end:
        times.append([best_seconds(call, 1) for call in (slow, generic)])
    slowly, quickly = map(min, zip(*times, strict=True))
    note(f"{job}: {slowly / quickly:.1f}× generic data")


@pytest.mark.parametrize("name", [name for name in DATA if name != "generic"])
@pytest.mark.parametrize("job", JOBS)
@pytest.mark.filterwarnings("ignore::beoskit.BeoskitWarning")
def test_data(note, job, name):
    report(note, f"{job}, {name}", JOBS[job](name), JOBS[job]("generic"))


@pytest.mark.parametrize("dim", [10, 50])
@pytest.mark.filterwarnings("ignore::beoskit.BeoskitWarning")
def test_weight_decay(note, dim):
    """Without care, the weights of dead neurons are subnormal from about step 1,000."""
    network, _, y = problem(SHAPE._replace(dim=dim), "cpu")
    x = bk.Ball(dim).sample(SHAPE.n, dtype=SHAPE.dtype, seed=0)

    def steps_from(start, steps):
        return bk.train(start, x, y, lr=0.9, steps=steps, weight_decay=0.1)

    def timed(start):
        return lambda: steps_from(start, 50).history.loss.iloc[-1]

    decayed = network
    for step in range(300, 1201, 300):
        decayed = steps_from(decayed, 300).network
        report(
            note, f"GD at d = {dim}, step {step} of weight decay", timed(decayed), timed(network)
        )
