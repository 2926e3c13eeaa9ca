import pytest
import torch
from scipy import stats

import beoskit as bk


def follows(sample, law):
    return stats.kstest(sample.numpy(), law.cdf).pvalue > 1e-3


def test_the_sphere_is_uniform():
    x = bk.Sphere(3).sample(5000, seed=0)
    torch.testing.assert_close(x.norm(dim=1), torch.ones(5000))
    assert follows(x @ torch.tensor([0.6, 0, 0.8]), stats.uniform(-1, 2))


def test_the_ball_is_uniform():
    assert follows(bk.Ball(5).sample(5000, seed=0).norm(dim=1) ** 5, stats.uniform())


def test_a_mixture_fills_each_of_its_balls_equally():
    mixture = bk.BallMixture.random(9, m=2, components=4, seed=0)
    x = mixture.sample(4000, dtype=torch.float64, seed=0)
    lengths = torch.einsum("jmd,id->ijm", mixture.bases, x).norm(dim=2)
    torch.testing.assert_close(lengths.max(1).values, x.norm(dim=1))
    assert lengths.argmax(1).bincount().tolist() == pytest.approx([1000] * 4, abs=100)
    assert follows(x.norm(dim=1) ** 2, stats.uniform())


def test_the_teacher_and_the_noise():
    teacher, x = (
        bk.QuadraticTeacher.random(40, seed=0),
        bk.Sphere(40).sample(3000, dtype=torch.float64, seed=0),
    )
    torch.testing.assert_close(teacher(x), torch.einsum("ij,jk,ik->i", x, teacher.matrix, x))
    assert follows(teacher.matrix.flatten(), stats.norm())
    assert follows(bk.add_noise(teacher(x), 2.0, seed=0) - teacher(x), stats.norm(0, 2))


def test_a_random_network_is_drawn_as_torch_draws_linear_layers():
    network = bk.TwoLayerReLU.random(25, 400, seed=0).requires_grad_(False)
    assert follows(torch.cat([network.w.flatten(), network.b]), stats.uniform(-0.2, 0.4))
    assert follows(network.v, stats.uniform(-0.05, 0.1))


@pytest.mark.parametrize(
    "draw",
    [
        lambda seed: bk.Sphere(3).sample(5, seed=seed),
        lambda seed: bk.BallMixture.random(3, m=1, components=2, seed=seed).bases,
        lambda seed: bk.QuadraticTeacher.random(3, seed=seed).matrix,
        lambda seed: bk.TwoLayerReLU.random(3, 5, seed=seed).w,
        lambda seed: bk.add_noise(torch.zeros(5), seed=seed),
    ],
)
def test_seeds_govern_and_the_global_generator_is_left_alone(draw):
    state = torch.get_rng_state()
    assert torch.equal(draw(1), draw(1))
    assert not torch.equal(draw(1), draw(2))
    assert torch.equal(torch.get_rng_state(), state)


def test_the_beta_radial_family():
    assert follows(
        1 - bk.BetaRadial(4, alpha=0.7).sample(5000, seed=0).norm(dim=1), stats.beta(0.7, 1)
    )


def test_a_gaussian_like_given_data():
    x = (
        bk.Ball(3).sample(100, dtype=torch.float64, seed=0)
        @ torch.tensor([[1e6, 0, 0], [1e6, 1e-6, 0], [0, 0, 0.0]]).double()
        + 1
    )
    sample = bk.Gaussian.like(x).sample(200_000, dtype=torch.float64, seed=0)
    torch.testing.assert_close(sample.T.cov(), x.T.cov(correction=0), rtol=0.02, atol=0)
    assert (sample[:, 2] == 1).all()


def test_labels_name_the_affine_components():
    mixture = bk.BallMixture([[[1, 0]], [[1, 0]]], centres=[[0, 0], [0, 1]], weights=[3, 1])
    x, labels = mixture.sample_with_labels(4000, seed=2)
    assert torch.equal(x, mixture.sample(4000, seed=2))
    assert torch.equal(x[:, 1].long(), labels)
    assert labels.sum().item() == pytest.approx(1000, abs=100)


@pytest.mark.parametrize("kind", [bk.LinearTeacher, bk.QuadraticTeacher, bk.ReLUTeacher])
def test_random_teachers_give_labels_of_size_one(device, kind):
    labels = kind.random(50, seed=0)(bk.Sphere(50).sample(500, seed=0).to(device))
    assert (labels.dtype, labels.device) == (torch.float32, device)
    assert 0.5 < labels.std() < 2


def test_given_teachers():
    assert bk.LinearTeacher([1, 2])([[3, 4]]).tolist() == [11]
    assert bk.ReLUTeacher(bk.TwoLayerReLU([[1, 2]], [1], [3]))([[3, 4], [0, 0]]).tolist() == [30, 0]
