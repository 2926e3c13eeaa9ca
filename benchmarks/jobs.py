"""Each job as a race: its input, the check of an answer, and its size in matrix products.

The right answers come from the CPU, so that no contender's fault on a GPU fails another. A `rough`
contender multiplies in TF32, and is allowed the errors that this brings.
"""

import functools

import torch

import beoskit as bk
from peers import by_hand, ours
from support import reference
from workloads import best_seconds, hyperplanes, problem, unit_vectors

TOLERANCES = [10.0**-power for power in range(1, 7)]
CHUNKS_IN_TRIAL = 32


class WrongAnswerError(AssertionError):
    pass


def relative_error(found, expected):
    found, expected = reference.wide(found), reference.wide(expected)
    return (torch.dist(found, expected) / expected.norm()).item()


def require_close(found, expected, allowed):
    if not (error := relative_error(found, expected)) < allowed:
        raise WrongAnswerError(f"the relative error is {error:.1e}, where {allowed:g} is allowed")


def checked_calls(job, prepare, arguments):
    """Return the calls that a job would time, each with its units, once their answers are right."""
    calls = []

    def keep(_job, _contender, call, check, *, units=1, flops=None):
        check(call())
        calls.append((call, units))

    job(keep, None, None, prepare, *arguments)
    return calls


@functools.cache
def final_loss(prepare, shape, lr, steps, after):
    return float(prepare(*problem(shape, "cpu", after=after), lr, steps)())


def descent(race, job, contender, prepare, shape, device, lr, steps, rough=False, after=0):
    network, x, y = problem(shape, device, after=after)
    early = prepare(network, x, y, lr, 2)()
    require_close(early, final_loss(by_hand.descent, shape, lr, 2, after), 1e-2 if rough else 1e-3)
    expected = final_loss(ours.descent, shape, lr, steps, after)

    def check(loss):  # at the edge, rounding decides the phase of the oscillation
        require_close(loss, expected, 0.3)

    race(
        job,
        contender,
        prepare(network, x, y, lr, steps),
        check,
        units=steps,
        flops=2 * shape.matmul_flops,
    )


def hessian_products(race, job, contender, prepare, shape, device, count, density, rough=False):
    network, x, y = problem(shape, device, density)
    vectors, ends = unit_vectors(network, count), slice(None, None, max(count - 1, 1))
    wide = [part.double() for part in (*problem(shape, "cpu", density), vectors[ends].cpu())]
    expected = by_hand.hessian_products(*wide)()

    def check(products):  # among more points, a peer's rounding puts a few on the wrong side
        require_close(products[ends], expected, 1e-2 if rough or shape.n > 2000 else 1e-4)

    race(
        job,
        contender,
        prepare(network, x, y, vectors),
        check,
        units=count,
        flops=2 * shape.matmul_flops,
    )


def sharpness(
    race, job, contender, prepare, shape, device, settings, rough=False, starts=1, after=0
):
    """Solvers' settings mean different things, so each gets the first that is right to 1e-4.

    That depends on the luck of its random start, so there is a race for each of several.
    """
    network, x, y = problem(shape, device, after=after)
    wide = [part.double() for part in problem(shape, "cpu", after=after)]
    expected, allowed = bk.sharpness(*wide, loss="mse", tol=1e-8).value, 1e-3 if rough else 1e-4
    for seed in range(starts):
        for setting in settings:
            call = prepare(network, x, y, setting, seed=seed)
            if relative_error(call(), expected) < allowed:
                break
        race(job, contender, call, lambda value: require_close(value, expected, allowed))


def halfspace_weights(race, job, contender, prepare, shape, device, count, units=1):
    _, x, _ = problem(shape._replace(width=1), device)
    u, t = hyperplanes(shape, count, device)
    some = slice(None, None, count // 20)
    expected = reference.halfspace_weight(x, u[some], t[some])

    def check(g):  # the peers put a few points on the wrong side
        found = reference.wide(g[some])
        if g.shape != t.shape or not torch.allclose(found, expected, rtol=0.05, atol=1e-6):
            raise WrongAnswerError(f"g is {found}, and should be {expected}")

    flops = 2 * shape._replace(width=count).matmul_flops / units
    race(job, contender, prepare(x, u, t), check, units=units, flops=flops)


def with_best_chunk(prepare, stand_in=None):
    """Give a peer whichever number of directions at a time suits it, or its stand-in, best."""

    def prepare_tuned(x, u, t):
        powers = range(16, 29) if x.is_cuda else range(16, 25, 2)
        chunks = {min(2**power // len(x) + 1, len(u)) for power in powers}

        def seconds_for_direction(chunk):
            count = chunk * min(CHUNKS_IN_TRIAL, 2 * max(chunks) // chunk, len(u) // chunk)
            return best_seconds((stand_in or prepare)(x, u[:count], t[:count], chunk)) / count

        return prepare(x, u, t, min(chunks, key=seconds_for_direction))

    return prepare_tuned
