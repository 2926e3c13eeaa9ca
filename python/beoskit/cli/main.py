"""The entry point, which turns every failure that a user can mend into one line."""

import atexit
import gc
import io
import re
import sys
import warnings
from collections.abc import Sequence

import typer

from beoskit._base.errors import InputError
from beoskit.cli.commands import app

_OBJECTS_BETWEEN_COLLECTIONS = 200_000
# On the CPU, torch's failed allocations have no class of their own.
_NO_MEMORY = re.compile("out of memory|can't allocate memory|not enough memory|bad_alloc")


def launch() -> int:
    """Run the command line as a whole process, which makes many objects and little garbage."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # so that none is searched for on the way out
    return main()


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return the exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)
            return int(app(arguments or ["--help"], "beoskit", standalone_mode=False) or 0)
    except typer.TyperException as error:
        _say("error", error.format_message())
        return 2
    except (InputError, OSError) as error:
        _say("error", str(error), error)
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not _NO_MEMORY.search(str(error)):
            raise
        _say("error", "Out of memory. Use fewer rows or a smaller width.", error)
    return 1


def _say(kind: str, message: object, cause: Exception | None = None) -> None:
    notes = getattr(cause, "__notes__", [])
    print(f"{kind}:", *str(message).splitlines(), *notes, file=sys.stderr)
