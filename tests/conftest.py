import signal
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from beoskit._kernels import backends
from emulator import pretend_gpu

settings.register_profile(
    "beoskit",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.register_profile("brief", settings.get_profile("beoskit"), max_examples=6)
settings.load_profile("beoskit")


def pytest_addoption(parser):
    parser.addoption("--emulator", type=Path, help="a module's folder in build/emulator")
    parser.addoption("--backend", choices=["cpu", "emulator", "cuda"], help="test this one alone")


def pytest_configure():
    # A shell's background job inherits an ignored SIGINT, and the tests of Ctrl-C would never end.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        names = [] if "gpu" in metafunc.fixturenames else backends.instruction_sets()
        names += ["cuda"] * bool(backends.usable_gpus())
        if metafunc.config.option.emulator and not metafunc.definition.get_closest_marker("large"):
            names.append("emulator")
        metafunc.parametrize("backend", names)


def pytest_collection_modifyitems(config, items):
    def kind(item):
        name = item.callspec.params.get("backend") if hasattr(item, "callspec") else None
        return name if name in ("emulator", "cuda") else "cpu"

    items[:] = [item for item in items if config.option.backend in (None, kind(item))]


@pytest.fixture(params=backends.instruction_sets())
def instruction_set(request):
    with backends.using_instruction_set(request.param):
        yield request.param


@pytest.fixture(scope="session")
def emulator(request):
    return pretend_gpu.load(request.config.invocation_params.dir / request.config.option.emulator)


@pytest.fixture
def device(backend, request, monkeypatch):
    """Run the test once on each backend, and give the device that its tensors belong on."""
    if backend == "emulator":
        with pretend_gpu.install(request.getfixturevalue("emulator"), monkeypatch):
            yield pretend_gpu.GPU
    elif backend == "cuda":
        yield torch.device("cuda", 0)
    else:
        with backends.using_instruction_set(backend):
            yield torch.device("cpu")


@pytest.fixture
def gpu(device):
    """As `device`, for what only CUDA has."""
    return device


@pytest.fixture(params=[torch.float32, torch.float64], ids=["float32", "float64"])
def dtype(request):
    return request.param


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)
