"""Models on a real card, where torch has other kernels and generators than on the CPU."""

import copy

import pytest
import torch
from torch import nn

import beoskit as bk
from support.problems import Apply, normal

pytestmark = pytest.mark.large

ROWS, CLASSES = 48, 4
X, Y = normal(ROWS, 32, 8, seed=0), torch.arange(ROWS) % CLASSES
ENTROPY = {"loss": "cross_entropy"}


def images(*middle):
    return nn.Sequential(
        Apply(lambda _, x: x.view(-1, 16, 4, 4)),
        nn.Conv2d(16, 32, 3, padding=1),
        *middle,
        nn.Tanh(),
        nn.Conv2d(32, 16, 3, padding=1),
    )


# Each takes 256 numbers a row, and gives as many.
BODIES = {
    "dense": lambda: nn.Sequential(nn.Linear(8, 8), nn.GELU()),
    "convolutions": images,
    "batch norm": lambda: images(nn.BatchNorm2d(32)),
    "group norm": lambda: images(nn.GroupNorm(4, 32)),
    "recurrent": lambda: Apply(lambda m, x: m.layer(x)[0], nn.LSTM(8, 8, batch_first=True)),
    "attention": lambda: nn.TransformerEncoderLayer(8, 1, 16, 0.0, "gelu", batch_first=True),
}


def classifier(body):
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        return nn.Sequential(body(), nn.Flatten(), nn.Linear(256, CLASSES))


def error(found, expected):
    return found.cpu().double().dist(expected) / expected.norm()


@pytest.mark.parametrize("operator", [bk.Hessian, bk.GaussNewton])
@pytest.mark.parametrize("body", BODIES)
def test_products_have_float32_s_accuracy(gpu, body, operator):
    model = classifier(BODIES[body])
    exact = operator(copy.deepcopy(model).double(), X, Y, **ENTROPY)
    found = operator(model.to(gpu), X.float().to(gpu), Y.to(gpu), **ENTROPY)
    vectors = normal(exact.shape[0], 5, seed=1)
    for given in (vectors[:, 0], vectors):
        assert error(found @ given.float().to(gpu), exact @ given) < 1e-5


@pytest.mark.parametrize("body", ["dense", "convolutions", "attention"])
def test_every_sharpness_is_the_cpu_s(gpu, body):
    def measured(model, x):
        problem = model, x, Y.to(x.device)
        top = bk.sharpness(*problem, **ENTROPY, batch_size=20, tol=1e-6, differentiable=True)
        slopes = torch.autograd.grad(top.value, list(model.parameters()))
        others = [
            bk.batch_sharpness(*problem, **ENTROPY, batch_size=8, batches=3).value,
            bk.critical_sharpness(*problem, **ENTROPY).value,
        ]
        return torch.tensor([float(top), *others]).double(), nn.utils.parameters_to_vector(slopes)

    model = classifier(BODIES[body])
    expected = measured(copy.deepcopy(model).double(), X)
    found = measured(model.to(gpu), X.float().to(gpu))
    assert error(found[0], expected[0]) < 1e-5
    assert error(found[1], expected[1]) < 1e-4


@pytest.mark.parametrize("optimizer", [torch.optim.SGD, torch.optim.Adam])
def test_training_is_the_cpu_s(gpu, optimizer):
    def history(device):
        model = classifier(BODIES["dense"]).to(device, torch.float64)
        options = {"optimizer": optimizer, "sharpness_every": 2, "sharpness_tol": 1e-8}
        run = bk.train(model, X, Y, lr=0.01, steps=4, **ENTROPY, **options)
        assert next(run.network.parameters()).device == device
        return torch.tensor(run.history[["loss", "edge_ratio"]].to_numpy())

    torch.testing.assert_close(history(gpu), history(torch.device("cpu")), equal_nan=True)


def test_dropout_resumes_with_the_same_bits_and_leaves_the_card_s_generator(gpu, tmp_path):
    model = classifier(lambda: nn.Sequential(BODIES["dense"](), nn.Dropout())).to(gpu)
    options = {"lr": 0.01, "optimizer": torch.optim.Adam, "batch_size": 16, **ENTROPY}
    state = torch.cuda.get_rng_state(gpu)

    def trained(steps, **more):
        run = bk.train(model, X.float(), Y, steps=steps, **options, **more)
        return nn.utils.parameters_to_vector(run.network.parameters())

    trained(3, checkpoint=tmp_path / "run")
    assert torch.equal(trained(7, checkpoint=tmp_path / "run"), trained(7))
    assert not torch.equal(trained(7, seed=1), trained(7))
    assert torch.equal(torch.cuda.get_rng_state(gpu), state)


@pytest.mark.parametrize("kind", ["foreach", "fused", "capturable"])
def test_the_monitor_reads_adam_s_state_wherever_it_is_kept(gpu, kind):
    def ratios(device, **options):
        model = classifier(BODIES["dense"]).to(device)
        x, y = X.float().to(device), Y.to(device)
        optimizer = torch.optim.Adam(model.parameters(), 0.01, **options)
        monitor = bk.SharpnessMonitor(
            model, x, y, optimizer=optimizer, every=1, tol=1e-5, **ENTROPY
        )
        for _ in range(3):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
            monitor.step()
        return torch.tensor(monitor.history["edge_ratio"].to_numpy())[-2:]

    assert error(ratios(gpu, **{kind: True}), ratios("cpu")) < 1e-3


def test_the_central_flow_is_the_cpu_s(gpu):
    model = classifier(BODIES["dense"]).double()
    lr = 2 / bk.sharpness(model, X, Y, **ENTROPY).value
    expected = bk.central_flow(model, X, Y, lr=lr, steps=2, **ENTROPY)
    found = bk.central_flow(model.to(gpu), X, Y, lr=lr, steps=2, **ENTROPY)
    thetas = (nn.utils.parameters_to_vector(f.network.parameters()) for f in (found, expected))
    assert error(*thetas) < 1e-6
