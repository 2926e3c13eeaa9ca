import re
import subprocess
import sys

import torch

import beoskit as bk
from beoskit._kernels import backends, plain


def test_info(beoskit, instruction_set):
    lines = dict(line.split(":", 1) for line in beoskit("info").out.splitlines())
    assert lines["beoskit"].strip() == bk.__version__
    assert lines["instruction set"].split()[0] == instruction_set
    assert lines["threads"].split()[0] in (str(torch.get_num_threads()), "1")
    assert "CUDA" in lines
    assert lines["cpu backend"].strip() == "cpu (the compiled kernels serve every CPU)"


def test_help_does_not_wait_for_torch():
    command = [sys.executable, "-X", "importtime", "-m", "beoskit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "reproduce" in done.stdout
    assert not {"torch", "numpy", "matplotlib"} & set(done.stderr.split())


def test_the_check_covers_every_backend(beoskit, gpu):
    done = beoskit("info --check")
    assert done.status == 0
    for name in [*backends.instruction_sets(), gpu, f"torch on {gpu}"]:
        assert re.search(f"(?m)^{name} float32: +ok", done.out)


def test_the_check_notices_a_disagreement(beoskit, monkeypatch):
    right = plain.Kernels.hessian_product

    def wrong(curvature, vectors, products):
        right(curvature, vectors, products)
        products.mul_(1.001)

    monkeypatch.setattr(plain.Kernels, "hessian_product", staticmethod(wrong))
    done = beoskit("info --check")
    assert done.status == 1
    assert "WRONG (hessian_product gave a wrong answer in float32)" in done.out
