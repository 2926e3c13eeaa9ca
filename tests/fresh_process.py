"""Runs code in a new interpreter, whose memory and modules owe nothing to earlier tests."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

reads_memory = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def printed_by(code):
    """Return the words that the code prints. It can import the modules of this folder."""
    path = f"import sys; sys.path.append({os.fspath(Path(__file__).parent)!r})\n"
    return subprocess.check_output([sys.executable, "-c", path + code], text=True).split()


def peak_bytes():
    """getrusage would not do: a child inherits its parent's ru_maxrss."""
    return _status("VmHWM")


def resident_bytes():
    return _status("VmRSS")


def _status(name):
    return 1024 * int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1])
