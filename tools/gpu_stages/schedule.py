"""Takes the stages in turn, so that none can cost another its time or its results."""

import json
import sys
import tempfile
import time
import traceback
from dataclasses import replace
from pathlib import Path

from gpu_stages.processes import PASSED, Runner
from gpu_stages.stages import Stage
from gpu_stages.table import markdown

_LINES_SHOWN = 15


def identify_machine(runner: Runner) -> None:
    """Record the card and the versions. Exit if there is no card, or the folder is another's."""
    with tempfile.TemporaryDirectory() as place:
        log, found = Path(place, "log"), Path(place, "machine.json")
        outcome = replace(runner, log=log).run(runner.python("gpu_stages.children.machine", found))
        if outcome != PASSED:
            sys.exit(f"error: The search for a GPU {outcome}:\n{_tail(log)}")
        machine = json.loads(found.read_text()) | {"rehearsal": bool(runner.emulator)}
    if runner.results.read("machine") not in ({}, machine):
        sys.exit(
            f"error: {runner.results.folder} holds the results of another card or other versions. "
            "Choose another folder with --out."
        )
    runner.results.folder.mkdir(parents=True, exist_ok=True)
    runner.results.write("machine", machine)


def run_stages(stages: dict[str, Stage], runner: Runner) -> bool:
    """Run every stage, write and print the table, and say whether all passed.

    Each stage may take its share of the time that is left, so what one saves goes to the rest.
    """
    table = runner.results.folder / "table.md"

    def record(name: str, outcome: str) -> None:
        runner.results.write("stages", runner.results.read("stages") | {name: outcome})

    outcomes, shares = [], [stage.share for stage in stages.values()]
    for index, (name, stage) in enumerate(stages.items()):
        record(name, "was interrupted")
        try:
            outcomes.append(_run(name, stage, runner.with_share(stage.share / sum(shares[index:]))))
            record(name, outcomes[-1])
        finally:
            table.write_text(markdown(runner.results), "utf-8")
    print(f"\n{table.read_text('utf-8')}\nThis is in {table}, beside the logs.")
    return all(outcome.startswith(PASSED) for outcome in outcomes)


def _run(name: str, stage: Stage, runner: Runner) -> str:
    log, start = runner.results.folder / f"{name}.log", time.monotonic()
    log.write_text("")
    print(f"{name} (up to {runner.seconds_left():.0f} s): ", end="", flush=True)
    try:
        outcome = stage.run(replace(runner, log=log))
    except Exception as error:
        with log.open("a") as file:
            traceback.print_exc(file=file)
        outcome = f"failed ({error})"
    print(f"{outcome}, in {time.monotonic() - start:.0f} s", flush=True)
    if not outcome.startswith(PASSED):
        print(_tail(log), flush=True)
    return outcome


def _tail(log: Path) -> str:
    lines = log.read_text(errors="replace").splitlines()[-_LINES_SHOWN:]
    return "\n".join(f"    {line:.160}" for line in lines)
