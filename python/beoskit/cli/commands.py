"""The commands' arguments. Each imports its workflow when it runs, so that --help is quick."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer
from typer import Argument, Option

from beoskit._base.errors import InputError
from beoskit.cli import options as shared

if TYPE_CHECKING:
    from beoskit.workflows.report import Outcome

Settings = TypeVar("Settings")

app = typer.Typer(
    help="Train on your data at the edge of stability, and measure whether it invites memorising.",
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.command()
def run(
    context: typer.Context,
    file: shared.File,
    target: Annotated[
        str | None, Option(help="The column to predict: a name, or a position from 0.")
    ] = None,
    task: Annotated[
        str,
        Option(help="classification or regression. By default the target's values decide."),
    ] = "auto",
    patch: Annotated[
        int | None, Option(help="Train a convolution with square filters of this side on images.")
    ] = None,
    width: Annotated[int, Option(help="Neurons in the hidden layer.")] = 256,
    lr: Annotated[
        float | None, Option(help="The step size η.", show_default="to start just below the edge")
    ] = None,
    steps: Annotated[
        int | None,
        Option(
            help="Steps of full-batch descent.", show_default="5,000, or fewer if they are slow"
        ),
    ] = None,
    loss: Annotated[
        str | None,
        Option(
            help="half_mse, mse or half_sse.", show_default="half a row's summed squared errors"
        ),
    ] = None,
    momentum: Annotated[float, Option(help="As in torch.optim.SGD.")] = 0.0,
    nesterov: Annotated[bool, Option("--nesterov", help="Use Nesterov's momentum.")] = False,
    weight_decay: Annotated[float, Option(help="As in torch.optim.SGD.")] = 0.0,
    clip: Annotated[float, Option(help="The longest gradient allowed; inf for any.")] = 50.0,
    warmup: shared.Warmup = 0,
    heldout: Annotated[float, Option(help="The share of rows to hold out.")] = 0.2,
    standardize: shared.Standardize = True,
    sharpness_every: Annotated[
        int | None,
        Option(help="Steps between measurements of sharpness.", show_default="25, or more if slow"),
    ] = None,
    checkpoint_every: Annotated[
        int | None, Option(help="Steps between checkpoints. The same command then resumes.")
    ] = None,
    seed: shared.Seed = 0,
    device: shared.Device = "cpu",
    out: shared.Out = None,
    overwrite: shared.Overwrite = False,
    progress: shared.Progress = True,
    labels: shared.Labels = None,
    drop: shared.Drop = None,
    keep: shared.Keep = None,
    drop_incomplete: shared.DropIncomplete = False,
    positive: shared.Positive = None,
    delimiter: shared.Delimiter = None,
    decimal: shared.Decimal = None,
    header_row: shared.HeaderRow = None,
    sheet: shared.Sheet = None,
    encoding: shared.Encoding = None,
) -> None:
    """Train on your table, and report whether the run is at the edge and whether it memorises."""
    from beoskit.experiments.table_study import TableSettings
    from beoskit.experiments.table_task import Task
    from beoskit.tables.dataset import read_file
    from beoskit.tables.table import ReadOptions
    from beoskit.workflows.run import run

    data = read_file(file, _settings(ReadOptions, context))
    chosen = Task.of(data, task, patch, file.name)
    typer.echo("\n".join([*data.notes, chosen.note]))
    settings = _settings(TableSettings, context)
    outcome = run(
        [file] if labels is None else [file, labels],
        data,
        chosen,
        settings,
        checkpoint_every=checkpoint_every,
        out=out,
        overwrite=overwrite,
        progress=progress,
    )
    _tell(outcome)


@app.command()
def geometry(
    context: typer.Context,
    file: shared.Files,
    target: Annotated[str | None, Option(help="A column of labels, to leave out.")] = None,
    directions: Annotated[int, Option(help="Directions in one file's profiles of g.")] = 20_000,
    max_rows: Annotated[int, Option(help="A longer table is sampled down to this.")] = 5000,
    noise_rows: Annotated[int, Option(help="Rows on which random labels are fitted.")] = 250,
    patch: Annotated[
        int | None, Option(help="Set the images' square patches of this side beside the images.")
    ] = None,
    standardize: shared.Standardize = True,
    seed: shared.Seed = 0,
    device: shared.Device = "cpu",
    out: shared.Out = None,
    overwrite: shared.Overwrite = False,
    progress: shared.Progress = True,
    drop: shared.Drop = None,
    keep: shared.Keep = None,
    drop_incomplete: shared.DropIncomplete = False,
    delimiter: shared.Delimiter = None,
    decimal: shared.Decimal = None,
    header_row: shared.HeaderRow = None,
    sheet: shared.Sheet = None,
    encoding: shared.Encoding = None,
) -> None:
    """Measure the label noise your rows let a network fit, and why. It ranks several files."""
    from beoskit.experiments.geometry_study import GeometrySettings
    from beoskit.tables.dataset import read_inputs
    from beoskit.tables.table import ReadOptions
    from beoskit.workflows.geometry import geometry

    data = read_inputs(file, _settings(ReadOptions, context))
    for path, table in zip(file, data, strict=True):
        for note in table.notes:
            typer.echo(f"{path}: {note}" if len(file) > 1 else note)
    settings = _settings(GeometrySettings, context)
    _tell(geometry(file, data, settings, out=out, overwrite=overwrite, progress=progress))


@app.command()
def reproduce(
    lr: Annotated[float, Option(help="The step size η.")] = 0.4,
    steps: shared.Steps = 10_000,
    warmup: shared.Warmup = 0,
    worst_case: Annotated[
        bool, Option(help="Find the worst stable networks too, which takes about a minute.")
    ] = True,
    seed: shared.Seed = 0,
    device: shared.Device = "cpu",
    out: shared.Out = None,
    overwrite: shared.Overwrite = False,
    progress: shared.Progress = True,
) -> None:
    """Run the paper's sphere-against-mixture experiment, and test its claims."""
    from beoskit.experiments.paper import PaperSettings
    from beoskit.workflows.reproduce import reproduce

    settings = PaperSettings(lr=lr, steps=steps, warmup=warmup, seed=seed, worst_case=worst_case)
    _tell(reproduce(settings, device, out=out, overwrite=overwrite, progress=progress))


@app.command()
def sweep(
    spec: Annotated[Path, Argument(help="A TOML file with the grid.")],
    out: shared.Out = None,
    jobs: Annotated[
        int | None, Option(help="Cells to run at once.", show_default="one for each core")
    ] = None,
    scheduler: Annotated[str | None, Option(help="The address of a Dask scheduler.")] = None,
    device: shared.Device = "cpu",
    dry_run: Annotated[bool, Option("--dry-run", help="List the cells, and run none.")] = False,
    overwrite: shared.Overwrite = False,
    progress: shared.Progress = True,
) -> None:
    """Train over a grid, and fit how the generalization gap falls with n. It resumes if stopped."""
    from beoskit.workflows.sweep import describe_cells, sweep

    if dry_run:
        typer.echo(describe_cells(spec))
        return
    result = sweep(
        spec,
        out=out,
        jobs=jobs,
        scheduler=scheduler,
        device=device,
        overwrite=overwrite,
        progress=progress,
    )
    _tell(result._outcome)


@app.command()
def report(
    folder: Annotated[Path, Argument(help="The folder that another command wrote.")],
) -> None:
    """Draw a stored result's report and figures again."""
    from beoskit.workflows.report import report

    _tell(report(folder))


@app.command()
def info(
    check: Annotated[
        bool, Option("--check", help="Compare every usable backend with plain torch.")
    ] = False,
) -> None:
    """Print versions, the instruction set, threads and the state of CUDA."""
    from beoskit.workflows.info import check_installation, describe_installation

    for name, value in describe_installation().items():
        typer.echo(f"{name + ':':18}{value}")
    for line in check_installation() if check else ():
        typer.echo(line)


def _settings(kind: type[Settings], context: typer.Context) -> Settings:
    """Fill a dataclass from the options that have the names of its fields."""
    return kind(**{k: v for k, v in context.params.items() if k in kind.__annotations__})


def _tell(outcome: "Outcome") -> None:
    for line in outcome.findings:
        typer.echo(line)
    if outcome.failure:
        raise InputError(f"{outcome.failure} See {outcome.report}.")
    for warning in outcome.warnings:
        typer.echo(f"warning: {warning}", err=True)
    typer.echo(f"Report: {outcome.report}")
