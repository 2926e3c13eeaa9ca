"""The entry point, which turns every failure that a user can mend into one line."""

import io
import sys
import warnings
from collections.abc import Sequence

import typer

from beoskit._base.errors import InputError
from beoskit.cli.commands import app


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
        _say("error", error)
    except MemoryError:
        _say("error", "Out of memory. Use fewer rows or a smaller width.")
    return 1


def _say(kind: str, message: object) -> None:
    print(f"{kind}:", *str(message).splitlines(), file=sys.stderr)
