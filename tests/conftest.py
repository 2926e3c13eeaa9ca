import gc
import shlex
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from hypothesis import HealthCheck, settings
from sklearn.datasets import load_diabetes, load_digits

from beoskit._kernels import backends
from emulator import pretend_gpu

# The values of --backend that select each backend's tests. Every other test is the CPU's.
KINDS = {
    "emulator": ["emulator"],
    "cuda": ["cuda"],
    "torch": ["torch", "cpu"],
    "torch-cuda": ["torch"],
}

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
    parser.addoption(
        "--backend", choices=["cpu", "torch", "emulator", "cuda"], help="test this one alone"
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "compiled: about what only the compiled backends promise")
    # A shell's background job inherits an ignored SIGINT, and the tests of Ctrl-C would never end.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_generate_tests(metafunc):
    if "backend" not in metafunc.fixturenames:
        return
    only_cuda, marked = "gpu" in metafunc.fixturenames, metafunc.definition.get_closest_marker
    names = [] if only_cuda else backends.instruction_sets()
    cards = backends.usable_gpus()[:1]
    names += ["cuda" for card in cards if backends.can_run_cuda(card)]
    if metafunc.config.option.emulator and not marked("large"):
        names.append("emulator")
    # Unless it is asked for, the torch backend takes only the kernels' own tests.
    is_kernel_test = metafunc.definition.path.parent.name == "kernels"
    wants_torch = is_kernel_test or metafunc.config.option.backend == "torch"
    if wants_torch and not only_cuda and not marked("compiled"):
        # A sanitizer has nothing to find in torch, and its runs leave out what is large.
        places = ["torch", *("torch-cuda" for _ in cards)]
        names += [pytest.param(name, marks=pytest.mark.large) for name in places]
    metafunc.parametrize("backend", names)


def pytest_collection_modifyitems(config, items):
    def kinds(item):
        name = item.callspec.params.get("backend") if hasattr(item, "callspec") else None
        return KINDS.get(name, ["cpu"])

    items[:] = [item for item in items if config.option.backend in (None, *kinds(item))]


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks the objects of torch and of every test


@pytest.fixture(params=backends.instruction_sets())
def instruction_set(request):
    with backends.using_instruction_set(request.param), backends.using_backend("compiled"):
        yield request.param


@pytest.fixture(scope="session")
def emulator(request):
    return pretend_gpu.load(request.config.invocation_params.dir / request.config.option.emulator)


@pytest.fixture
def device(backend, request, monkeypatch):
    """Run the test once on each backend, and give the device that its tensors belong on.

    The backend is insisted on, so no test repeats a card's first-use check or falls back unseen.
    """
    with backends.using_backend("torch" if backend.startswith("torch") else "compiled"):
        if backend == "emulator":
            with pretend_gpu.install(request.getfixturevalue("emulator"), monkeypatch):
                yield pretend_gpu.GPU
        elif backend.endswith("cuda"):
            yield torch.device("cuda", 0)
        elif backend == "torch":
            yield torch.device("cpu")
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


@pytest.fixture
def beoskit(tmp_path, monkeypatch, capsys):
    """Run a command line in an empty folder."""
    from beoskit.cli.main import main  # noqa: PLC0415 - a GPU's machine may lack typer

    monkeypatch.chdir(tmp_path)

    def run(line):
        status = main(shlex.split(line))
        printed = capsys.readouterr()
        return SimpleNamespace(status=status, out=printed.out, err=printed.err)

    return run


@pytest.fixture
def diabetes(tmp_path):
    frame = load_diabetes(as_frame=True, scaled=False).frame
    frame.to_csv(tmp_path / "diabetes.csv", index=False)
    return frame


@pytest.fixture
def digits(tmp_path):
    frame = load_digits(as_frame=True).frame
    frame.to_csv(tmp_path / "digits.csv", index=False)
    return frame


@pytest.fixture
def no_figures(monkeypatch):
    """Skip the rendering, which is most of a short command's time."""
    monkeypatch.setattr("beoskit.report.page._saved", lambda *_: b"")
