"""Times the cells that are not yet reached. Its arguments are the output folder and its seconds."""

import faulthandler
import math
import sys
import time
from pathlib import Path

from gpu_stages.results import NOT_REACHED, Results


def main(results: Results, deadline: float) -> None:
    """Record each cell as it ends, and exit at an exception, which could leave CUDA unusable."""
    import gpu_races  # noqa: PLC0415 - loading torch counts against the deadline

    small = results.read("machine")["rehearsal"]
    measures, timings = gpu_races.cells(small), results.read("timings")
    if not timings:
        timings = {"caption": gpu_races.caption(small), "cells": {}}
        for job, contender in measures:
            timings["cells"].setdefault(job, {})[contender] = NOT_REACHED

    def record(job: str, contender: str, value: float | str) -> None:
        timings["cells"][job][contender] = value
        results.write("timings", timings)

    waiting = [(job, name) for job, name in measures if timings["cells"][job][name] == NOT_REACHED]
    for index, cell in enumerate(waiting):
        record(*cell, "did not finish")
        print(*cell, sep=", ")
        start = time.monotonic()
        # Far more than an even share, and most for the last cells, which have to compile.
        limit = (deadline - start) / math.sqrt(len(waiting) - index)
        # Unlike a signal's handler, this works while the process waits in the driver.
        faulthandler.dump_traceback_later(max(limit, 0.01), exit=True)
        try:
            value = measures[cell]()
        except Exception:
            record(*cell, "failed")
            raise
        record(*cell, value)
        print(f"    {value}, after {time.monotonic() - start:.1f} s")


if __name__ == "__main__":
    main(Results(Path(sys.argv[1])), time.monotonic() + float(sys.argv[2]))
