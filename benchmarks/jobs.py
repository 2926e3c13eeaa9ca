"""Each job as a race: its input, the check of an answer, and its size in matrix products."""

import pytest
import torch

import reference
from peers import by_hand, ours
from workloads import best_seconds, hyperplanes, problem, unit_vectors


def descent(race, job, contender, prepare, shape, device, lr, steps):
    network, x, y = problem(shape, device)
    assert prepare(network, x, y, lr, 2)() == pytest.approx(
        by_hand.descent(network, x, y, lr, 2)(), rel=1e-3
    )
    expected = ours.descent(network, x, y, lr, steps)()

    def check(loss):  # at the edge, rounding decides the phase of the oscillation
        assert loss == pytest.approx(expected, rel=0.3)

    race(
        job,
        contender,
        prepare(network, x, y, lr, steps),
        check,
        units=steps,
        flops=2 * shape.matmul_flops,
    )


def hessian_products(race, job, contender, prepare, shape, device, count, density):
    network, x, y = problem(shape, device, density)
    vectors = unit_vectors(network, count)
    wide = [part.double() for part in (problem(shape, device, density)[0], x, y, vectors[:1])]
    expected = by_hand.hessian_products(*wide)()[0].cpu()

    def check(products):  # among more points, a peer's rounding puts a few on the wrong side
        allowed = 1e-4 if shape.n <= 2000 else 1e-2
        assert torch.dist(reference.wide(products[0]), expected) < allowed * expected.norm()

    race(
        job,
        contender,
        prepare(network, x, y, vectors),
        check,
        units=count,
        flops=2 * shape.matmul_flops,
    )


def halfspace_weights(race, job, contender, prepare, shape, device, count):
    _, x, _ = problem(shape._replace(width=1), device)
    u, t = hyperplanes(shape, count, device)
    some = slice(None, None, count // 20)
    expected = reference.halfspace_weight(x, u[some], t[some])

    def check(g):  # the peers put a few points on the wrong side
        torch.testing.assert_close(reference.wide(g[some]), expected, rtol=0.05, atol=1e-6)

    race(
        job, contender, prepare(x, u, t), check, flops=2 * shape._replace(width=count).matmul_flops
    )


def with_best_chunk(prepare):
    """Give a peer whichever number of directions at a time suits it best."""

    def prepare_tuned(x, u, t):
        chunks = {
            min(4**power // len(x) + 1, len(u)) for power in range(8, 15 if x.is_cuda else 13)
        }
        trial = slice(2 * max(chunks))
        best = min(chunks, key=lambda chunk: best_seconds(prepare(x, u[trial], t[trial], chunk)))
        return prepare(x, u, t, best)

    return prepare_tuned
