"""Private names of torch and pandas stand in one file, and importing beoskit needs none."""

import re
import subprocess
import sys
from pathlib import Path

import beoskit


def test_no_other_file_has_one():
    private = re.compile(r"\b(torch|nn|pd|forward_ad)(\.\w+)*\._[A-Za-z]|\._\w+_hooks|pandas\.io")
    sources = Path(beoskit.__file__).parent.rglob("*.py")
    found = [path.name for path in sources if private.search(path.read_text("utf-8"))]
    assert found == ["private_api.py"]


def test_beoskit_loads_in_a_torch_that_has_dropped_them():
    code = """
import torch
del torch._weight_norm, torch._C._has_storage, torch._C._are_functorch_transforms_active
from beoskit import *
print(halfspace_weight([[1.0], [-1.0]], [[1.0]], 0.0).item() ** 2)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert abs(float(done.stdout) - 1 / 8) < 1e-12
