"""The commands' arguments. Each imports its workflow when it runs, so that --help is quick."""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from beoskit._base.errors import InputError
from beoskit.cli import options as shared

if TYPE_CHECKING:
    from beoskit.workflows.report import Outcome

app = typer.Typer(
    help="Two-layer ReLU networks at the edge of stability.",
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.command()
def run(
    file: shared.File,
    target: Annotated[
        str | None, Option(help="The column to predict: a name, or a position from 0.")
    ] = None,
    width: Annotated[int, Option(help="Neurons in the hidden layer.")] = 256,
    lr: Annotated[
        float | None, Option(help="The step size η.", show_default="to start just below the edge")
    ] = None,
    steps: shared.Steps = 5000,
    loss: Annotated[str, Option(help="half_mse or mse.")] = "half_mse",
    clip: Annotated[float, Option(help="The longest gradient allowed; inf for any.")] = 50.0,
    warmup: shared.Warmup = 0,
    heldout: Annotated[float, Option(help="The share of rows to hold out.")] = 0.2,
    standardize: shared.Standardize = True,
    sharpness_every: Annotated[int, Option(help="Steps between measurements of sharpness.")] = 25,
    seed: shared.Seed = 0,
    device: shared.Device = "cpu",
    out: shared.Out = None,
    overwrite: shared.Overwrite = False,
    progress: shared.Progress = True,
    drop: shared.Drop = None,
    drop_incomplete: shared.DropIncomplete = False,
    positive: shared.Positive = None,
    delimiter: shared.Delimiter = None,
    decimal: shared.Decimal = None,
    header_row: shared.HeaderRow = None,
    sheet: shared.Sheet = None,
) -> None:
    """Train on your table, and report whether the run is at the edge and whether it memorises."""
    from beoskit.data.reading.dataset import read_dataset
    from beoskit.experiments.table_study import TableSettings
    from beoskit.workflows.run import run

    data = read_dataset(
        file,
        target,
        drop=drop or (),
        drop_incomplete=drop_incomplete,
        positive=positive,
        delimiter=delimiter,
        decimal=decimal,
        header_row=header_row,
        sheet=sheet,
    )
    settings = TableSettings(
        width=width,
        lr=lr,
        steps=steps,
        loss=loss,
        clip=clip,
        warmup=warmup,
        heldout=heldout,
        standardize=standardize,
        sharpness_every=sharpness_every,
        seed=seed,
        device=device,
    )
    _tell(run(file, data, settings, out=out, overwrite=overwrite, progress=progress), data.notes)


@app.command()
def reproduce(
    lr: Annotated[float, Option(help="The step size η.")] = 0.4,
    steps: shared.Steps = 10_000,
    warmup: shared.Warmup = 0,
    seed: shared.Seed = 0,
    device: shared.Device = "cpu",
    out: shared.Out = None,
    overwrite: shared.Overwrite = False,
    progress: shared.Progress = True,
) -> None:
    """Run the paper's sphere-against-mixture experiment, and test its claims."""
    from beoskit.experiments.paper import Recipe
    from beoskit.workflows.reproduce import reproduce

    recipe = Recipe(lr=lr, steps=steps, warmup=warmup, seed=seed)
    _tell(reproduce(recipe, device, out=out, overwrite=overwrite, progress=progress))


@app.command()
def info(
    check: Annotated[
        bool, Option("--check", help="Compare every usable backend with float64 autograd.")
    ] = False,
) -> None:
    """Print versions, the instruction set, threads and the state of CUDA."""
    from beoskit.workflows.info import check_installation, describe_installation

    for name, value in describe_installation().items():
        typer.echo(f"{name + ':':18}{value}")
    for line in check_installation() if check else ():
        typer.echo(line)


def _tell(outcome: "Outcome", notes: list[str] | None = None) -> None:
    for line in [*(notes or []), *outcome.findings]:
        typer.echo(line)
    if outcome.failure:
        raise InputError(f"{outcome.failure} See {outcome.report}.")
    for warning in outcome.warnings:
        typer.echo(f"warning: {warning}", err=True)
    typer.echo(f"Report: {outcome.report}")
