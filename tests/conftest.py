import pytest
import torch
from hypothesis import HealthCheck, settings

from beoskit._kernels import backends

settings.register_profile(
    "beoskit",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("beoskit")


@pytest.fixture(params=backends.instruction_sets())
def instruction_set(request, monkeypatch):
    monkeypatch.setenv("BEOSKIT_ISA", request.param)
    return request.param


@pytest.fixture
def device(instruction_set):
    """Run the test once on each backend, and give the device that its tensors belong on."""
    return torch.device("cpu")


@pytest.fixture(params=[torch.float32, torch.float64], ids=["float32", "float64"])
def dtype(request):
    return request.param


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)
