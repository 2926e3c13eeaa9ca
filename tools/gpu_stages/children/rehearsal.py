"""Runs a module as on a bare machine with a GPU: `rehearsal EMULATOR MODULE [ARGUMENT ...]`."""

import runpy
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from gpu_stages.children import SPARED


class _WithoutSpared(PathFinder):
    @classmethod
    def find_spec(cls, name: str, *where: Any) -> ModuleSpec | None:
        return None if name in SPARED else super().find_spec(name, *where)


if __name__ == "__main__":
    sys.meta_path[sys.meta_path.index(PathFinder)] = _WithoutSpared
    _, emulator, *sys.argv = sys.argv
    if sys.argv[0] != "pytest":  # whose fixtures bring the pretend card to each test
        from gpu_stages.children import pretend_runtime

        pretend_runtime.install(Path(emulator))
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
