"""The results as Markdown, in the form of docs/performance.md."""

import textwrap

from gpu_stages.results import Results

_REHEARSAL = (
    "**This is a rehearsal on an emulator, and no GPU measurement. Its times mean nothing.**"
)
_MACHINE = (
    "Run on {card} (compute capability {capability}, driver {driver}), with Python {python} and "
    "torch {torch} (CUDA {cuda})."
)
_METHOD = "Each time is a median, by CUDA events, and each ratio is that time over beoskit's."


def markdown(results: Results) -> str:
    """Return the machine, the table of times, and how each stage ended."""
    machine, timings = results.read("machine"), results.read("timings")
    parts = [_REHEARSAL] * machine["rehearsal"] + [_paragraph(_MACHINE.format(**machine))]
    if timings:
        parts += [_paragraph(f"{timings['caption']} {_METHOD}"), _table(timings["cells"])]
    stages = [f"- `{name}` {outcome}\n" for name, outcome in results.read("stages").items()]
    return "\n\n".join([*parts, "".join(stages)])


def _paragraph(text: str) -> str:
    return textwrap.fill(text, 100, break_on_hyphens=False)


def _table(cells: dict[str, dict[str, float | str]]) -> str:
    rows = [["Job", *next(iter(cells.values()))]]
    for job, row in cells.items():
        ours, *peers = row.values()
        rows.append([job, _cell(ours), *(_cell(peer, ours) for peer in peers)])
    header, *body = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([header, "|---" * len(rows[0]) + "|", *body])


def _cell(seconds: float | str, ours: float | str = "") -> str:
    if isinstance(seconds, str):
        return seconds
    time = f"{_rounded(1000 * seconds, 3)} ms"
    return time if isinstance(ours, str) else f"{_rounded(seconds / ours, 2)}× ({time})"


def _rounded(number: float, digits: int) -> str:
    return f"{float(f'{number:.{digits}g}'):g}"
