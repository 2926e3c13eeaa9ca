"""beoskit against itself: threads, monitoring and growth."""

import time

import pytest
import torch

import jobs
from peers import ours
from workloads import PAPER, PAPER_LR, best_seconds, problem

SECONDS_FOR_RATIO = 10


def checked_call(job, shape, device):
    """For g, the shape's width is a twentieth of the number of directions."""
    race, prepare, *arguments = {
        "GD step": (jobs.descent, ours.descent, 0.002, 20),
        "HVP": (jobs.hessian_products, ours.hessian_products, 1, 0.5),
        "g": (jobs.halfspace_weights, ours.halfspace_weights, 20 * shape.width),
    }[job]
    [(call, _)] = jobs.checked_calls(race, prepare, (shape, device, *arguments))
    return call


def ratio(slow, fast):
    """The two take turns for long enough to outlast a busy spell of the machine."""
    times, end = [], time.perf_counter() + SECONDS_FOR_RATIO
    while time.perf_counter() < end:
        times.append([best_seconds(call, 2) for call in (slow, fast)])
    slowly, quickly = map(min, zip(*times, strict=True))
    return slowly / quickly


def on_threads(count, call):
    def limited():
        before = torch.get_num_threads()
        torch.set_num_threads(count)
        for _ in range(3):
            answer = call()
        torch.set_num_threads(before)
        return answer

    return limited


@pytest.mark.parametrize("job", ["GD step", "HVP", "g"])
def test_two_threads(note, job):
    one, two = (on_threads(count, checked_call(job, PAPER, "cpu")) for count in (1, 2))
    torch.testing.assert_close(one(), two(), rtol=0, atol=0)
    note(f"{job}: two threads give {ratio(one, two):.2f}× one")


def test_sharpness_every_25_steps(note, device):
    case = (*problem(PAPER, device), PAPER_LR, 500)
    watched, plain = ours.descent(*case, sharpness_every=25), ours.descent(*case)
    assert watched() == plain()
    note(f"Sharpness every 25 steps adds {ratio(watched, plain) - 1:.0%} to training")


@pytest.mark.parametrize("job", ["GD step", "HVP", "g"])
@pytest.mark.parametrize("axis", ["n", "width"])
def test_growth(note, device, job, axis):
    """Both answers are checked against float64 or a peer, so neither time is of skipped work."""
    large = PAPER._replace(**{axis: 10 * getattr(PAPER, axis)})
    slow, fast = checked_call(job, large, device), checked_call(job, PAPER, device)
    name = "n" if axis == "n" else "Q" if job == "g" else "K"
    note(f"{job}: ten times {name} takes {ratio(slow, fast):.1f}× the time")
