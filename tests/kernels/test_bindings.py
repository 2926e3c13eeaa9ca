"""The compiled module checks every tensor, so that a mistake in Python cannot corrupt memory."""

import os

import pytest
import torch

import beoskit as bk
from beoskit._kernels import backends, ops
from beoskit._kernels.interface import Points

pytestmark = pytest.mark.compiled


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda weights: weights[:-1], "shape"),
        (lambda weights: weights.double(), "dtype"),
        (lambda weights: weights[:1].expand(5), "layout"),
    ],
)
def test_wrong_tensors_are_refused(device, spoil, fault):
    points = ops.pack(torch.ones(5, 2, device=device))
    mask = torch.zeros(1, 3, dtype=torch.int64, device=device)
    with pytest.raises(ValueError, match=f"weights has the wrong {fault}"):
        ops.mask_product(points, mask, spoil(torch.ones(5, device=device)))


def test_points_packed_for_other_data_are_refused(device):
    packed = ops.pack(torch.ones(5, 2, device=device)).packed
    with pytest.raises(ValueError, match="packed has the wrong shape"):
        ops.predict(Points(torch.ones(500, 2, device=device), packed), torch.ones(5, device=device))


@pytest.fixture
def set_variable(monkeypatch):
    def set_(value):
        monkeypatch.setenv("BEOSKIT_ISA", value)
        backends.instruction_set.cache_clear()

    yield set_
    backends.instruction_set.cache_clear()


@pytest.mark.parametrize("name", backends.instruction_sets())
def test_the_environment_chooses_the_instruction_set(name, set_variable, monkeypatch):
    asked = []
    kernels = backends._cpu_kernels
    monkeypatch.setattr(backends, "_cpu_kernels", lambda *how: asked.append(how) or kernels(*how))
    set_variable(f" {name.upper()} ")
    with backends.using_backend("compiled"):
        bk.halfspace_weight([[1.0]], [[1.0]], 0)
    assert {used for used, _ in asked} == {name}


@pytest.mark.parametrize("before", [None, "portable"])
def test_an_instruction_set_is_put_back(before, set_variable, monkeypatch):
    set_variable(before or "")
    if before is None:
        monkeypatch.delenv("BEOSKIT_ISA")
    with backends.using_instruction_set("sse9"):
        pass
    assert os.environ.get("BEOSKIT_ISA") == before
    assert backends.instruction_set() == (before or backends.instruction_sets()[0])


@pytest.mark.parametrize(
    "name", sorted({"avx512", "avx2", "sse9"} - {*backends.instruction_sets()})
)
def test_an_instruction_set_that_the_processor_lacks_is_refused(name, set_variable):
    set_variable(name)
    message = f"BEOSKIT_ISA={name} .* choose from .*portable"
    with backends.using_backend("compiled"), pytest.raises(bk.InputError, match=message):
        bk.halfspace_weight([[1.0]], [[1.0]], 0)
