"""The emulator's own assumptions."""

import importlib.metadata
import shutil
import subprocess
from pathlib import Path

import pytest
import torch


def test_the_fragment_layouts_are_cute_s(tmp_path):
    installed = list(importlib.metadata.distributions(name="nvidia-cutlass"))
    if not installed or not shutil.which("nvcc"):
        pytest.skip("needs nvcc and nvidia-cutlass")
    headers = installed[0].locate_file("cutlass_library/source/include")
    source, program = Path(__file__).with_name("check_fragments.cu"), tmp_path / "check"
    command = ["nvcc", "-x", "c++", "-std=c++17", "-w", "-I", headers, source, "-o", program]
    subprocess.run(command, check=True)
    assert subprocess.check_output([program], text=True).split() == ["512", "0", "896", "0"]


def test_a_gpu_keeps_its_tensors_apart(gpu):
    x = torch.ones(2).to(gpu)
    assert (x.device, (x[:1] + 1).device, x.cpu().device.type) == (gpu, gpu, "cpu")
    with pytest.raises(RuntimeError, match="cuda:0 and cpu"):
        x + torch.ones(2)
    with pytest.raises(TypeError, match="numpy"):
        x.numpy()
