"""The stages. Each returns its outcome in a few words, which begin with "passed" if it did."""

import math
import re
import shutil
import sys
from collections.abc import Callable
from typing import NamedTuple

from gpu_stages.processes import OUT_OF_TIME, PASSED, ROOT, SITE, Runner
from gpu_stages.results import NOT_REACHED

UNFINISHED = "is unfinished"
# The slowest is last. initcheck is not among them: it would not see what torch's kernels wrote.
SANITIZERS = ("memcheck", "synccheck", "racecheck")


class Stage(NamedTuple):
    """A stage, and its weight when the time is shared out."""

    run: Callable[[Runner], str]
    share: float


def build(runner: Runner) -> str:
    """Install the checkout for this card alone, from the tools that are at hand.

    If only nvcc fails, the rest is still installed, so that the peers can be timed.
    """
    architecture = runner.results.read("machine")["capability"].replace(".", "")
    command = [sys.executable, "-m", "pip", "install", "--verbose", "--disable-pip-version-check"]
    command += ["--no-index", "--no-build-isolation", "--no-deps", f"--target={SITE}"]
    settings = {
        "build-dir": ROOT / "build/gpu",
        "cmake.define.CMAKE_CUDA_ARCHITECTURES": f"{architecture}-real",
        "cmake.define.CMAKE_CUDA_FLAGS": "-lineinfo",  # for the sanitizers; the code is the same
    }
    command += [f"--config-settings={name}={value}" for name, value in settings.items()]
    if runner.emulator:
        return f"{runner.run([*command, '--dry-run', '.'], BEOSKIT_CUDA='AUTO')} (a dry run)"
    shutil.rmtree(SITE, ignore_errors=True)
    outcome = runner.run([*command, "."], BEOSKIT_CUDA="AUTO")
    if outcome == PASSED and not any(SITE.glob("beoskit/_kernels/_cuda*.so")):
        return "failed (only the CPU kernels were built)"
    return outcome


def self_check(runner: Runner) -> str:
    """Compare the kernels with float64 autograd."""
    return runner.run(runner.python("gpu_stages.children.self_check"))


def timings(runner: Runner) -> str:
    """Fill the table. A cell that fails or hangs ends its process, and the next starts another."""
    results, waiting_before, outcome = runner.results, math.inf, OUT_OF_TIME
    results.write("timings", {})
    while runner.seconds_left():
        arguments = results.folder, runner.seconds_left()
        outcome = runner.run(runner.python("gpu_stages.children.timings", *arguments))
        waiting = results.cells().count(NOT_REACHED)
        if waiting in (0, waiting_before):
            break
        waiting_before = waiting
    cells = results.cells()
    if missing := sum(isinstance(cell, str) for cell in cells):
        return f"failed ({missing} of {len(cells)} cells have no time)"
    return PASSED if cells else outcome


def tests(runner: Runner) -> str:
    """Run the kernels' own tests first, then the others, and last those of plain torch."""
    cuda, plain = ["--backend=cuda"], ["--backend=torch", "-k", "torch-cuda"]
    if runner.emulator:
        cuda, plain = ["--backend=emulator", f"--emulator={runner.emulator}"], ["--backend=torch"]
    selections = {
        "the kernels": [*cuda, "tests/kernels"],
        "the library": [*cuda, "--ignore=tests/kernels"],
        "plain torch": plain,
    }
    return _in_turn(runner, _pytest, selections)


def _pytest(runner: Runner, selection: list[str]) -> str:
    options = ["-p", "gpu_stages.children.absent_packages", "--continue-on-collection-errors"]
    options += ["--verbose", "--tb=short", "-rfEs", "--durations=10", "--color=no"]
    start = runner.log.stat().st_size
    outcome = runner.run(runner.python("pytest", *selection, *options))
    printed = runner.log.read_bytes()[start:].decode(errors="replace")
    if outcome == OUT_OF_TIME:
        passed, failed = (
            len(re.findall(rf"::.* {words} ", printed)) for words in ("PASSED", "(?:FAILED|ERROR)")
        )
        counted = f"{passed} passed and {failed} failed before the time ran out"
        return f"{'failed' if failed else UNFINISHED}: {counted}, and the rest were not reached"
    counts = re.findall(r"^=+ (\d.*) in [\d.]+s", printed, re.M)
    return f"{outcome}: {counts[-1]}" if counts else outcome


def sanitizers(runner: Runner) -> str:
    """Run every kernel under each of compute-sanitizer's tools."""
    if not shutil.which("compute-sanitizer"):
        return "failed (compute-sanitizer is not on the PATH)"
    return _in_turn(runner, _sanitize, {tool: ["--tool", tool] for tool in SANITIZERS})


def _sanitize(runner: Runner, tool: list[str]) -> str:
    command = ["compute-sanitizer", *tool, "--error-exitcode", "1", "--kernel-name", "kns=beoskit"]
    # Libraries probe the driver with calls that are meant to fail. beoskit checks its own.
    command += ["--report-api-errors", "no"]
    return runner.run(
        [*command, *runner.python("gpu_stages.children.every_kernel")],
        PYTORCH_NO_CUDA_MEMORY_CACHING="1",  # or an overrun would stay inside torch's own block
    )


def _in_turn(
    runner: Runner, run: Callable[[Runner, list[str]], str], parts: dict[str, list[str]]
) -> str:
    """Run with each part's arguments, and keep a share of the time for those after it."""
    outcomes = {}
    for index, (name, arguments) in enumerate(parts.items()):
        outcomes[name] = run(runner.with_share(1 / math.sqrt(len(parts) - index)), arguments)
    others = [outcome for outcome in outcomes.values() if not outcome.startswith(PASSED)]
    has_failed = not all(outcome.startswith((UNFINISHED, OUT_OF_TIME)) for outcome in others)
    details = "; ".join(f"{name} {outcome}" for name, outcome in outcomes.items())
    return f"{'failed' if has_failed else UNFINISHED if others else PASSED} ({details})"


STAGES = {
    "build": Stage(build, 19),  # half, since the others can do nothing without it
    "self-check": Stage(self_check, 2),
    "tests": Stage(tests, 7),
    "timings": Stage(timings, 6),
    "sanitizers": Stage(sanitizers, 4),
}
