"""The norms and the bounds with patches and several outputs, against their definitions."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.func import functional_call
from torch.nn import functional

import beoskit as bk
from support.convolutions import CLASSES, IMAGES, TARGETS, pooled, small
from support.problems import normal, seeds


def dense(outputs=3):
    torch.manual_seed(0)
    return nn.Sequential(nn.Flatten(), nn.Linear(60, 4), nn.ReLU(), nn.Linear(4, outputs)).double()


def seen_by(model):
    """Return w, the subtracted b, v, and the patches as (n, J, m)."""
    w, bias, v, *_ = model.parameters()
    patches = (
        IMAGES.flatten(1)[:, None] if w.ndim == 2 else functional.unfold(IMAGES, w.shape[2:]).mT
    )
    return w.flatten(1), -bias, v.T, patches


def one_sided(z, points):
    """Return ‖w‖ g̃ for each column of z = w·p − b."""
    above = (z > 0).double()
    means = above.T @ points / above.sum(0).clamp(min=1)[:, None]
    return above.mean(0) * z.relu().mean(0) * (1 + means.square().sum(1)).sqrt()


def true_sharpness(model, loss):
    names, parts = zip(*model.named_parameters(), strict=True)

    def value(theta):
        own = [
            t.view_as(p)
            for t, p in zip(theta.split([p.numel() for p in parts]), parts, strict=True)
        ]
        return loss(functional_call(model, dict(zip(names, own, strict=True)), IMAGES))

    theta = nn.utils.parameters_to_vector(parts).detach()
    return torch.linalg.eigvalsh(torch.autograd.functional.hessian(value, theta, vectorize=True))[
        -1
    ].item()


@pytest.mark.parametrize("build", [dense, small, lambda: small(1)])
def test_norms_rates_and_their_gradients(build, device):
    model = build()
    w, b, v, patches = seen_by(model)
    points = patches.flatten(0, 1)
    z = points @ w.T - b
    sizes = v.norm(dim=1) * w.norm(dim=1)
    weighted = v.norm(dim=1) * torch.minimum(one_sided(z, points), one_sided(-z, points))
    table = bk.describe_neurons(build().to(device), IMAGES)
    assert table["size"].tolist() == pytest.approx(sizes.tolist())
    assert table.weighted_size.tolist() == pytest.approx(weighted.tolist())
    assert bk.activation_rates(model, IMAGES).tolist() == (z > 0).double().mean(0).tolist()
    assert bk.weighted_path_norm(model, IMAGES) == pytest.approx(weighted.sum().item())
    found = bk.path_norm(model, differentiable=True) + bk.weighted_path_norm(
        model, IMAGES, differentiable=True
    )
    slopes = (
        torch.autograd.grad(total, list(model.parameters())[:3])
        for total in (found, (sizes + weighted).sum())
    )
    torch.testing.assert_close(*slopes)


@given(
    seed=seeds,
    outputs=st.sampled_from([1, 2, 5]),
    side=st.sampled_from([1, 2, 5]),
    has_beta=st.booleans(),
    misfit=st.sampled_from([0, 0.1, 10]),
)
def test_the_bound_holds_against_a_dense_hessian(seed, outputs, side, has_beta, misfit):
    model = pooled(nn.Conv2d(2, 1 + seed % 3, side), outputs, has_beta)
    for place, part in enumerate(model.parameters()):
        part.data = normal(*part.shape, seed=seed + place) * 3 ** (seed // 3**place % 3 - 1)
    residuals = misfit * normal(9, outputs, seed=seed)
    y = model(IMAGES).detach() - residuals
    found = bk.certify(model, IMAGES, y, lr=0.1, loss="half_sse")

    top = true_sharpness(model, lambda f: (f - y).square().sum(1).mean() / 2)
    w, b, v, patches = seen_by(model)
    z, extended = patches @ w.T - b, functional.pad(patches, (0, 1), value=-1)
    coupling = (
        torch.einsum("ic,ijk,ijm->kcm", residuals, (z > 0).double(), extended) / z[..., 0].numel()
    )
    most = torch.linalg.matrix_norm(coupling, 2).max().item()
    norm = (v.norm(dim=1) * one_sided(z.flatten(0, 1), patches.flatten(0, 1))).sum().item()
    tight = outputs**0.5 * (top - has_beta + most) / 2
    numbers = found.sharpness, found.one_sided_path_norm, found.tight_bound
    assert numbers == pytest.approx((top, norm, tight), rel=1e-6, abs=1e-9)
    assert (
        found.weighted_path_norm <= norm + 1e-9 <= tight + 2e-9 <= found.bound + 1e-6 * (1 + tight)
    )
    assert (found.below_edge, found.proved) == (top <= 20, False)


@pytest.mark.parametrize("build", [dense, small])
def test_the_bounds_do_not_depend_on_the_squared_error_s_scale(build):
    model = build().float().requires_grad_(False)
    summed, mean = (bk.certify(model, IMAGES, TARGETS, lr=1, loss=s) for s in ("half_sse", "mse"))
    assert (mean.sharpness, mean.bound) == pytest.approx((summed.sharpness * 2 / 3, summed.bound))
    assert summed.one_sided_path_norm < summed.tight_bound < summed.bound
    with pytest.raises(bk.InputError, match="proof needs a dense network with one output"):
        bk.certify(model, IMAGES, TARGETS, lr=1, prove=True)


@pytest.mark.parametrize("build", [dense, small])
@pytest.mark.parametrize(("loss", "outputs"), [("cross_entropy", 3), ("logistic", 1)])
def test_a_classifier_has_a_sharpness_and_norms_but_no_bound(build, loss, outputs):
    def value(f):
        if outputs > 1:
            return functional.cross_entropy(f, y)
        return functional.binary_cross_entropy_with_logits(f[:, 0], y.double())

    model, y = build(outputs), CLASSES % max(outputs, 2)
    found = bk.certify(model, IMAGES, y, lr=0.1, loss=loss)
    assert found.sharpness == pytest.approx(true_sharpness(model, value))
    assert found.weighted_path_norm == pytest.approx(bk.weighted_path_norm(model, IMAGES))
    assert (found.bound, found.tight_bound, found.proved) == (None, None, False)
    assert "No bound holds" in str(found)


def test_the_paper_s_own_class_with_the_logistic_loss():
    network, x, y = (
        bk.TwoLayerReLU.random(60, 4, seed=0, dtype=IMAGES.dtype),
        IMAGES.flatten(1),
        CLASSES % 2,
    )
    expected = bk.sharpness(network, x, y, loss="logistic", tol=1e-9).value
    assert bk.certify(network, x, y, lr=1, loss="logistic").sharpness == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(
    "model",
    [
        dense(),
        small(1).float(),
        pooled(nn.Conv2d(2, 3, (2, 3), (2, 1), (1, 2), (1, 2), bias=False), bias=False),
        pooled(nn.Conv1d(2, 3, 4, padding="same", padding_mode="circular")),
    ],
)
def test_they_are_saved_and_loaded(model, tmp_path):
    model[-1].weight.requires_grad_(False)
    x = IMAGES.flatten(2) if isinstance(model[0], nn.Conv1d) else IMAGES
    state = torch.get_rng_state()
    bk.save_network(tmp_path / "n", model)
    saved = bk.load_network(tmp_path / "n")
    assert (repr(saved.network), torch.equal(torch.get_rng_state(), state)) == (repr(model), True)
    torch.testing.assert_close(saved.network.state_dict(), model.state_dict(), rtol=0, atol=0)
    assert [p.requires_grad for p in saved.network.parameters()] == [
        p.requires_grad for p in model.parameters()
    ]
    torch.testing.assert_close(saved.predict(x.numpy()), model(x.to(model[-1].weight.dtype)))


def test_what_is_only_for_the_paper_s_network_says_so():
    with pytest.raises(bk.InputError, match="is a convolution"):
        bk.reduced_form(small(1))
    with pytest.raises(bk.InputError, match="more than one output"):
        bk.TwoLayerReLU.from_sequential(dense())
    with pytest.raises(bk.InputError, match=r"\(rows, 2, height, width\)"):
        bk.activation_rates(small(), IMAGES[:, 0])
