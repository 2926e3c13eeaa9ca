import subprocess
import sys

import torch

import beoskit as bk


def test_info(beoskit, instruction_set):
    lines = dict(line.split(":", 1) for line in beoskit("info").out.splitlines())
    assert lines["beoskit"].strip() == bk.__version__
    assert lines["instruction set"].split()[0] == instruction_set
    assert lines["threads"].split()[0] in (str(torch.get_num_threads()), "1")
    assert "CUDA" in lines


def test_help_does_not_wait_for_torch():
    command = [sys.executable, "-X", "importtime", "-m", "beoskit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "reproduce" in done.stdout
    assert not {"torch", "numpy", "matplotlib"} & set(done.stderr.split())
