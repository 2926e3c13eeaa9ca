"""Runs commands with a log and a deadline, and leaves none of their processes behind."""

import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from gpu_stages.results import Results

ROOT = Path(__file__).resolve().parents[2]
SITE = ROOT / "build/gpu-site"
PASSED, OUT_OF_TIME = "passed", "ran out of time"

# After an interrupt, pytest has this long to report the failures that it has seen.
_GRACE_SECONDS = 5


@dataclass(frozen=True)
class Runner:
    """Where a stage's commands run, where their output goes, and until when."""

    results: Results
    emulator: Path | None
    """The emulator's folder in a rehearsal."""
    deadline: float
    import_path: Sequence[Path | str]
    log: Path = Path(os.devnull)

    @classmethod
    def in_checkout(cls, results: Results, emulator: Path | None, deadline: float) -> Self:
        """Return a runner whose commands find the build stage's beoskit before any other."""
        built = [] if emulator else [SITE]
        ours = [ROOT / name for name in ("tools", "benchmarks", "tests")]
        inherited = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        return cls(results, emulator, deadline, [*built, *ours, *inherited])

    def seconds_left(self) -> float:
        """Return the time until the deadline."""
        return max(0, self.deadline - time.monotonic())

    def with_share(self, share: float) -> Self:
        """Return a runner that has this share of the time that is left."""
        return replace(self, deadline=time.monotonic() + share * self.seconds_left())

    def python(self, module: str, *arguments: object) -> list[object]:
        """Return the command that runs a module, on the GPU or in the rehearsal's setting."""
        setting = ["gpu_stages.children.rehearsal", self.emulator] if self.emulator else []
        return [sys.executable, "-m", *setting, module, *arguments]

    def run(self, command: Sequence[object], **variables: str) -> str:
        """Run a command with these further environment variables, and return its outcome."""
        words = list(map(str, command))
        shown = shlex.join([*(f"{name}={value}" for name, value in variables.items()), *words])
        variables["PYTHONPATH"] = os.pathsep.join(map(str, self.import_path))
        with self.log.open("a") as log:
            print("$", shown, file=log, flush=True)
            process = subprocess.Popen(
                words,
                cwd=ROOT,
                env=os.environ | variables | {"PYTHONUNBUFFERED": "1", "PYTHONFAULTHANDLER": "1"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            return PASSED if process.wait(self.seconds_left()) == 0 else "failed"
        except subprocess.TimeoutExpired:
            return OUT_OF_TIME
        finally:
            _end(process)


def _end(leader: subprocess.Popen[bytes]) -> None:
    """Signal the leader's whole session, since ninja gives each compiler a process group."""
    for number in (signal.SIGINT, signal.SIGKILL):
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if os.getsid(int(entry.name)) == leader.pid:
                    os.kill(int(entry.name), number)
        with suppress(subprocess.TimeoutExpired):
            leader.wait(_GRACE_SECONDS)
