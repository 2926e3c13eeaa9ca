"""Builds, checks, times and tests beoskit on a GPU. See tools/README.md."""

import argparse
import signal
import sys
import time
from pathlib import Path

from gpu_stages.processes import ROOT, Runner
from gpu_stages.results import Results
from gpu_stages.schedule import identify_machine, run_stages
from gpu_stages.stages import STAGES


def main() -> int:
    """Run the stages that the command line names, and return 0 if all passed."""
    options = parse_arguments()
    deadline = time.monotonic() + options.limit
    # The stages have sessions of their own, so no signal reaches them unless we pass it on.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    runner = Runner.in_checkout(Results(options.out.resolve()), options.emulator, deadline)
    identify_machine(runner)
    chosen = {name: stage for name, stage in STAGES.items() if name in (options.stages or STAGES)}
    return 0 if run_stages(chosen, runner) else 1


def parse_arguments() -> argparse.Namespace:
    """Read the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "stages", nargs="*", metavar="STAGE", help=f"any of {', '.join(STAGES)}; by default all"
    )
    parser.add_argument(
        "--out",
        type=Path,
        default=ROOT / "results/gpu-check",
        help="the folder for the table and the logs (default: results/gpu-check)",
    )
    parser.add_argument(
        "--limit", type=int, default=560, help="seconds for the whole run (default: %(default)s)"
    )
    parser.add_argument(
        "--emulator",
        type=lambda text: Path(text).resolve(),
        help="rehearse without a GPU, on the module in this folder, such as build/emulator/plain",
    )
    options = parser.parse_args()
    if unknown := [name for name in options.stages if name not in STAGES]:
        parser.error(f"there is no stage {unknown[0]}: choose from {', '.join(STAGES)}")
    if options.limit <= 0:
        parser.error("--limit must be positive")
    if options.emulator and not any(options.emulator.glob("_cuda*.so")):
        parser.error(f"{options.emulator} holds no emulator: run `make emulator`")
    return options


if __name__ == "__main__":
    try:
        sys.exit(main())
    except OSError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
