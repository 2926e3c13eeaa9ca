"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

_READING = "Reading the file"
_FORMATS = "CSV or other delimited text, idx, NPY, NPZ, PT, Parquet or xlsx."

File = Annotated[Path, Argument(help=_FORMATS)]
Files = Annotated[list[Path], Argument(help=f"One or more. {_FORMATS}")]
Labels = Annotated[
    Path | None,
    Option(help="A second file, with the target for each row.", rich_help_panel=_READING),
]
Drop = Annotated[
    list[str] | None,
    Option(help="A column or array to leave out; may be repeated.", rich_help_panel=_READING),
]
Keep = Annotated[
    list[str] | None,
    Option(help="A column to use though it seems to name the rows.", rich_help_panel=_READING),
]
DropIncomplete = Annotated[
    bool,
    Option(
        "--drop-incomplete",
        help="Leave out rows with a missing or bad cell.",
        rich_help_panel=_READING,
    ),
]
Positive = Annotated[
    str | None,
    Option(help="The class of the target to tell from all others.", rich_help_panel=_READING),
]
Delimiter = Annotated[
    str | None, Option(help="The character between cells, or 'tab'.", rich_help_panel=_READING)
]
Decimal = Annotated[
    str | None, Option(help="The decimal mark, '.' or ','.", rich_help_panel=_READING)
]
HeaderRow = Annotated[
    int | None, Option(help="The line of the header, or 0 for none.", rich_help_panel=_READING)
]
Sheet = Annotated[str | None, Option(help="The sheet of an xlsx file.", rich_help_panel=_READING)]
Encoding = Annotated[
    str | None,
    Option(help="The encoding of text, such as shift_jis or gbk.", rich_help_panel=_READING),
]

Steps = Annotated[int, Option(help="Steps of full-batch gradient descent.")]
Warmup = Annotated[int, Option(help="Steps over which the step size rises from zero.")]
Standardize = Annotated[
    bool, Option(help="Standardise the columns, and scale the rows to an RMS norm of 1.")
]
Seed = Annotated[int, Option(help="Decides everything that is random.")]
Device = Annotated[str, Option(help="A device of torch: cpu, cuda, cuda:N or mps.")]
Out = Annotated[
    Path | None, Option(help="The folder to write.", show_default="a new one under results/")
]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace the files that beoskit wrote in that folder.")
]
Progress = Annotated[bool, Option(help="Show progress bars.")]
