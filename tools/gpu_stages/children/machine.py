"""Writes the card and the versions to the file that is named. It needs no beoskit."""

import json
import platform
import subprocess
import sys
from pathlib import Path

import torch


def _driver() -> str:
    command = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        return subprocess.check_output(command, text=True, timeout=20).split()[0]
    except (OSError, subprocess.SubprocessError):
        return "unknown"


if __name__ == "__main__":
    if not torch.cuda.device_count():
        sys.exit(f"torch {torch.__version__} sees no GPU. To rehearse without one, use --emulator.")
    machine = {
        "card": torch.cuda.get_device_name(0),
        "capability": "{}.{}".format(*torch.cuda.get_device_capability(0)),
        "driver": _driver(),
        "python": platform.python_version(),
        "torch": torch.__version__,
        "cuda": torch.version.cuda or "absent",
    }
    Path(sys.argv[1]).write_text(json.dumps(machine))
