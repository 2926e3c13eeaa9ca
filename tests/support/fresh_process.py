"""Runs code in a new interpreter, whose memory and modules owe nothing to earlier tests."""

import os
import subprocess
import sys

import pytest

reads_memory = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

# getrusage would not do: a child inherits its parent's ru_maxrss.
PEAK = """
def peak_bytes():
    with open("/proc/self/status") as status:
        return 1024 * int(status.read().split("VmHWM:")[1].split()[0])
"""


def printed_by(code):
    """Return the words that the code prints. It can call `peak_bytes()`."""
    # With a fixed threshold, malloc keeps no large freed block that would blur the peak.
    environment = os.environ | {"GLIBC_TUNABLES": "glibc.malloc.mmap_threshold=262144"}
    command = [sys.executable, "-c", PEAK + code]
    return subprocess.check_output(command, env=environment, text=True).split()
