"""The public functions on a pretend device that refuses float64, against the same on the CPU."""

import pytest
import torch
from torch import nn

import beoskit as bk
from beoskit._kernels import backends
from beoskit.workflows.info import check_installation
from emulator import pretend_gpu
from support.accuracy import assert_accurate_products, assert_accurate_stats
from support.problems import AXES, Apply, normal, problem, random_problem

MPS = pretend_gpu.MPS
SPHERE = bk.Sphere(5)


@pytest.fixture(autouse=True)
def mps(monkeypatch):
    with pretend_gpu.install_mps(monkeypatch):
        yield


def test_it_refuses_float64():
    x = torch.ones(2, device=MPS)
    for widen in (x.double, lambda: x.to("cpu", torch.float64), lambda: x.sum(dtype=torch.float64)):
        with pytest.raises(TypeError, match="float64"):
            widen()
    assert backends.resolve_device("mps").type == "mps"


def tanh_network(network):
    hidden, _, output = network.to_sequential()
    return nn.Sequential(hidden, nn.Tanh(), output)


def frozen(network):
    model = network.to_sequential()
    model[0].weight.requires_grad_(False)
    return model


def trained(network, x, y, **options):
    run = bk.train(network, x, y, lr=0.1, steps=4, momentum=0.5, clip=0.3, **options)
    return [run.network.w.detach(), run.history.fillna(0).to_numpy()]


def flow_at_the_edge(model, x, y):
    lr = 2.1 / bk.sharpness(model, x, y).value
    flow = bk.central_flow(model, x, y, lr=lr, steps=1, compare=True)
    return [flow.network[0].weight.detach(), flow.history.to_numpy()]


def spread(scan):
    return [scan.g.mean, scan.g.max, scan.mass.mean, scan.thresholds]


def standardized(maps, x, y):
    return [maps.inputs(x), maps.labels(y), maps.predictions(y)]


def fields(result, *names):
    return [getattr(result, name) for name in names]


CALLS = {
    "predict": lambda net, x, y: net.predict(x),
    "diagonal": lambda net, x, y: bk.Hessian(frozen(net), x, y).diagonal(),
    "trace": lambda net, x, y: bk.GaussNewton(net, x, y).trace(),
    "sharpness": lambda net, x, y: bk.sharpness(net, x, y).value,
    "eigenpairs": lambda net, x, y: bk.top_eigenpairs(bk.Hessian(frozen(net), x, y), 3).values,
    "tanh": lambda net, x, y: bk.sharpness(tanh_network(net), x, y).value,
    "tanh products": lambda net, x, y: bk.Hessian(tanh_network(net), x, y) @ torch.eye(64)[:, :5],
    "estimate_trace": lambda net, x, y: bk.estimate_trace(bk.Hessian(net, x, y), probes=3).value,
    "density": lambda net, x, y: bk.spectral_density(bk.Hessian(net, x, y), steps=3)(y, width=1),
    "train": lambda net, x, y: trained(net, x, y, sharpness_every=2, heldout=(-x, y)),
    "g": lambda net, x, y: bk.halfspace_weight(x, net.w, 0.1),
    "g of a list": lambda net, x, y: bk.halfspace_weight(x, [[1, 2, 3, 4, 5]], net.b[:1]),
    "g on a grid": lambda net, x, y: bk.halfspace_weight(x, net.w, y[None, [0, 1, 0, 2]]),
    "certify": lambda net, x, y: fields(bk.certify(net, x, y, lr=0.1), "sharpness", "bound"),
    "norms": lambda net, x, y: [bk.path_norm(net), bk.weighted_path_norm(net, x)],
    "differentiable": lambda net, x, y: [
        bk.weighted_path_norm(net, x, differentiable=True).detach(),
        bk.halfspace_weight(x, net.w, net.b, differentiable=True).detach(),
        bk.sharpness(net, x, y, differentiable=True).value.detach(),
    ],
    "flow": lambda net, x, y: flow_at_the_edge(tanh_network(net), x, y),
    "rates": lambda net, x, y: bk.activation_rates(net, x),
    "neurons": lambda net, x, y: bk.describe_neurons(net, x).to_numpy(),
    "reduced": lambda net, x, y: [bk.reduced_form(net)(x), bk.reduced_form(net).variation(x)],
    "projected": lambda net, x, y: bk.project_network(net, x[:2], centre=x[2]).b.detach(),
    "local": lambda net, x, y: bk.local_weights(x, y > 0, net.w, net.b).floor,
    "flat": lambda net, x, y: bk.flat_interpolant(nn.functional.normalize(x), y).b.detach(),
    "scan": lambda net, x, y: spread(bk.scan_halfspaces(x, y[:3], directions=9, kind="whitened")),
    "depth": lambda net, x, y: fields(
        bk.halfspace_depth(x[:2, :2], x[:, :2]), "value", "direction"
    ),
    "searched depth": lambda net, x, y: bk.halfspace_depth(9 * x[:2], x).value,
    "population": lambda net, x, y: SPHERE.halfspace_weight(net.w, net.b),
    "deviation": lambda net, x, y: bk.weight_deviation(x, SPHERE, directions=5).value,
    "labels": lambda net, x, y: bk.add_noise(bk.ReLUTeacher(net)(x), seed=0),
    "noisy classes": lambda net, x, y: bk.add_noise((y > 0).long(), seed=0),
    "standardized": lambda net, x, y: standardized(bk.Standardizer.fit(x, y), x, y),
    "gap": lambda net, x, y: (
        bk.generalization_gap(net, x, y, SPHERE, net.predict, noise=1, samples=50).value
    ),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_results_are_the_cpu_s(call):
    found, expected = (
        call(*random_problem(70, 5, 9, dtype=torch.float32, device=device))
        for device in (MPS, "cpu")
    )
    for ours, right in zip(
        *(r if isinstance(r, list) else [r] for r in (found, expected)), strict=True
    ):
        if isinstance(ours, torch.Tensor):
            assert ours.device.type == ("cpu" if ours.dtype == torch.float64 else "mps")
            ours = ours.cpu()  # noqa: PLW2901
        torch.testing.assert_close(ours, right, rtol=1e-4, atol=1e-6)


def test_a_layer_that_draws_on_the_device_is_switched_off(monkeypatch):
    draws = []
    monkeypatch.setattr(torch.mps, "get_rng_state", lambda _: torch.tensor([len(draws)]))
    noise = Apply(lambda m, x: (draws.append(0) or len(draws) * x) if m.training else x)
    model = nn.Sequential(noise, nn.Linear(1, 1, bias=False)).to(MPS)
    assert bk.sharpness(model, torch.ones(3, 1), torch.ones(3)).value == pytest.approx(1)


def test_a_run_resumes(tmp_path):
    network, x, y = random_problem(21, 5, 9, dtype=torch.float32, device=MPS)
    options = {"lr": 0.1, "momentum": 0.5, "sharpness_every": 2}
    bk.train(network, x, y, steps=2, checkpoint=tmp_path / "run", **options)
    resumed = bk.train(network, x, y, steps=4, checkpoint=tmp_path / "run", **options)
    assert resumed.history.equals(bk.train(network, x, y, steps=4, **options).history)


def test_sides_and_thresholds_keep_their_precision():
    x = normal(70, 5, seed=0, dtype=torch.float32, device=MPS) + 1e4
    assert_accurate_stats(x, x[:9] - x[9:18], ((x[:9] - x[9:18]) * x[:9]).sum(1))
    ones = x.new_ones(1, 1)
    assert bk.halfspace_stats(ones, ones, 1 - 1e-12).upper.count.item() == 1


@pytest.mark.parametrize(
    ("label", "gain", "dtype"),
    [(0, 1, torch.float32), (1e4, 1, torch.float32), (0, 1e4, torch.float64)],
)
def test_a_hessian_whose_terms_cancel_turns_to_the_host(label, gain, dtype):
    """Labels may lie far from zero, and large weights may meet in small activations."""
    x, ones = torch.tensor(AXES), torch.ones(4)
    placement = {"dtype": torch.float32, "device": MPS}
    spikes = problem(x, label + x[:, 0], (gain + 1) * x, gain * ones, ones, label, **placement)
    hessian = bk.Hessian(*spikes)
    assert (hessian.backend, hessian.device) == ("torch", MPS)
    assert hessian._operator.curvature.theta.dtype == dtype
    assert_accurate_products(*spikes)


def test_the_self_check_covers_it_in_float32(monkeypatch):
    monkeypatch.setattr(backends, "instruction_sets", lambda: ["portable"])
    lines = [line.split() for line in check_installation() if "mps" in line]
    assert [line[:5] for line in lines] == [["torch", "on", "mps:0", "float32:", "ok"]]
