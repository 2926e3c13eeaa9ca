"""What each call costs on a card besides its arithmetic, as the emulator counts it."""

from types import SimpleNamespace

import pytest
import torch

import beoskit as bk
from beoskit._kernels import backends, ops, trial
from beoskit._kernels.interface import DescentJob, StepRule
from beoskit.geometry import scan
from beoskit.problems import two_layer_hessian
from beoskit.two_layer.weights import Weights
from emulator.card import card_of
from support.problems import normal, random_problem


@pytest.fixture
def card(gpu, backend, request):
    if backend != "emulator":
        pytest.skip("only the emulator counts")
    return card_of(request.getfixturevalue("emulator"))


@pytest.fixture
def cost(card, monkeypatch):
    """Return a call's launches of our kernels, waits for the card, and scratch allocations."""
    module, sizes = backends.cuda_module(), []
    kernels = module.Kernels

    def counting(device, stream, allocate):
        return kernels(device, stream, lambda size: sizes.append(size) or allocate(size))

    monkeypatch.setattr(module, "Kernels", counting)

    def cost(call):
        card.launches = card.waits = 0
        sizes.clear()
        call()
        return SimpleNamespace(launches=card.launches, waits=card.waits, allocations=len(sizes))

    return cost


@pytest.fixture
def case(gpu):
    """Small enough that the emulator does not stop to look for Ctrl-C within one job."""
    return random_problem(130, 5, 21, dtype=torch.float32, device=gpu)


def test_a_batch_of_products_costs_the_calls_of_one_and_never_waits(cost, case):
    hessian = bk.Hessian(*case)
    one, three = (case.x.new_ones(hessian.shape[0], count) for count in (1, 3))
    assert cost(lambda: hessian @ three) == cost(lambda: hessian @ one)
    assert cost(lambda: hessian @ one).waits == 0


def test_more_rows_take_no_more_calls_to_make_a_hessian(cost, case):
    network, x, y = case
    assert cost(lambda: bk.Hessian(*case)) == cost(lambda: bk.Hessian(network, x[:9], y[:9]))


def test_steps_of_descent_share_their_scratch_memory(cost, case):
    job = DescentJob(ops.pack(case.x), case.y, (True,) * 4, 1.0, StepRule())
    theta, rates = Weights.of(case.network).theta, case.y[:3].double() * 0
    one, three = (cost(lambda n=n: ops.descend(job, theta, 0 * theta, rates[:n])) for n in (1, 3))
    assert three.launches > one.launches
    assert three.allocations == one.allocations


def test_more_directions_take_no_more_calls_for_g(cost, case):
    x, u = case.x, case.network.w
    one = cost(lambda: bk.halfspace_weight(x, u[:1], 0.1))
    assert cost(lambda: bk.halfspace_weight(x, u, 0.1)) == one


def test_lanczos_waits_less_often_than_it_multiplies(cost, case):
    hessian, found = bk.Hessian(*case), []
    counted = cost(lambda: found.append(bk.top_eigenpairs(hessian)))
    assert counted.waits < found[0].products


def test_steps_taken_ahead_change_no_bit(gpu, case, monkeypatch):
    def results():
        hessian = bk.Hessian(*case)
        top = bk.top_eigenpairs(hessian, 2, tol=1e-2)
        return top.values.tolist(), top.vectors.tolist(), top.products

    ahead = results()
    monkeypatch.setattr(two_layer_hessian, "_STEPS_FOR_WAIT", 1)
    assert results() == ahead


@pytest.mark.parametrize("kind", ["uniform", "whitened", "data"])
def test_a_scan_s_directions_never_touch_the_host(cost, gpu, monkeypatch, kind):
    x = normal(9, 2, seed=0, dtype=torch.float32, device=gpu)
    monkeypatch.setattr(scan, "_TILE_NUMBERS", 1)
    few, many = (
        cost(lambda count=count: bk.scan_halfspaces(x, 0.1, directions=count, kind=kind))
        for count in (1, 257)
    )
    assert many.launches > few.launches
    assert many.waits == few.waits


def test_nothing_waits_during_a_capture(card, case):
    x, u = case.x, case.network.w.detach()
    hessian, grid = bk.Hessian(*case), case.y[None, :3].contiguous()
    vectors = x.new_ones(hessian.shape[0], 60)  # a job long enough to look for Ctrl-C

    def calls():
        weights = [bk.halfspace_weight(x, u, t) for t in (0.1, case.network.b, grid)]
        return [hessian @ vectors, *weights]

    with card.setting("is_capturing", 1):
        captured = calls()
    torch.testing.assert_close(captured, calls(), rtol=0, atol=0)
    vectors[7, 2] = torch.nan
    with pytest.raises(bk.InputError, match="V has nan in row 7, column 2"):
        calls()


def test_a_card_s_first_use_cannot_be_captured(card, case):
    with (
        backends.using_backend("auto"),
        card.setting("is_capturing", 1),
        pytest.raises(bk.InputError, match="once before capturing"),
    ):
        bk.halfspace_weight(case.x, case.x, 0.1)


@pytest.mark.parametrize("rounding", [1, -1, 4, -4])
def test_the_first_use_finds_rounding_beyond_the_band(card, gpu, rounding):
    """At 1 the tensor cores err as far as PTX allows, and the band has room for three times."""
    with backends.kernels_for(torch.ones(1, device=gpu)) as kernels:
        expected = trial._Trial(kernels, gpu, torch.float32)._sides_at_the_band()
        with card.setting("worst_rounding", rounding):
            found = trial._Trial(kernels, gpu, torch.float32)._sides_at_the_band()
    assert all(map(torch.equal, found, expected)) == (abs(rounding) == 1)


def test_the_torch_backend_s_waits_do_not_grow_with_the_rows(card, gpu):
    def waits(rows):
        network, x, y = random_problem(rows, 3, 8, dtype=torch.float32, device=gpu)
        weights, rates = Weights.of(network), torch.ones(1, dtype=torch.float64, device=gpu)
        with backends.using_backend("torch"):
            objective = DescentJob(ops.pack(x), y, weights.trainable, 1.0, StepRule())
            card.waits = 0
            ops.descend(objective, weights.theta, 0 * weights.theta, rates)
        return card.waits

    assert waits(50_000) < 16
