"""Problems unlike the paper's, beside hand-written torch."""

import pytest

import jobs
from peers import by_hand, ours
from workloads import OTHER_SHAPES

pytestmark = [
    pytest.mark.parametrize(
        ("contender", "peer"),
        [("beoskit", ours), ("handwritten", by_hand)],
        ids=["beoskit", "handwritten"],
    ),
    pytest.mark.parametrize("name", OTHER_SHAPES),
]


def test_descent(race, device, contender, peer, name):
    shape = OTHER_SHAPES[name]
    steps = 100 if shape.n <= 2000 else 3
    jobs.descent(race, f"{name}, GD step", contender, peer.descent, shape, device, 0.002, steps)


@pytest.mark.parametrize("many", [False, True])
def test_hessian_products(race, device, contender, peer, name, many):
    shape = OTHER_SHAPES[name]
    count = (16 if shape.n <= 2000 else 4) if many else 1
    jobs.hessian_products(
        race, f"{name}, HVP × {count}", contender, peer.hessian_products, shape, device, count, 0.5
    )


def test_halfspace_weights(race, device, contender, peer, name):
    shape = OTHER_SHAPES[name]
    prepare = (
        ours.halfspace_weights if peer is ours else jobs.with_best_chunk(by_hand.halfspace_weights)
    )
    count = 10**10 // (shape.n * (shape.dim + 100))
    jobs.halfspace_weights(race, f"{name}, g × {count:,}", contender, prepare, shape, device, count)
