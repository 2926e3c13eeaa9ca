"""A change to a public name, argument or flag shows as a change to public_surface.txt."""

import dataclasses
import inspect
import re
from pathlib import Path

import typer.main

import beoskit as bk
from beoskit.cli.commands import app
from beoskit.experiments.sweeps.grid import Grid

SNAPSHOT = Path(__file__).with_name("public_surface.txt")
OPERATORS = "call|matmul|float|format|add|sub|neg|r?mul|truediv|[lg][te]"


def arguments(name, function):
    yield f"{name}()"
    parameters = [
        p for p in inspect.signature(function).parameters.values() if p.name not in ("self", "cls")
    ]
    for position, parameter in enumerate(parameters):
        place = "*" if parameter.kind == parameter.KEYWORD_ONLY else position
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        only = ", /" if parameter.kind == parameter.POSITIONAL_ONLY else ""
        yield f"{name}({place}: {parameter.name}{default}{only})"


def members(name, kind):
    yield f"class {name}"
    if dataclasses.is_dataclass(kind):
        yield from (f"{name}.{f.name}" for f in dataclasses.fields(kind) if f.name[0] != "_")
    elif not inspect.isabstract(kind) and not issubclass(kind, BaseException):
        yield from arguments(name, kind.__init__)
    own = [base for base in kind.__mro__ if base.__module__.startswith("beoskit")]
    source = "".join(map(inspect.getsource, own))
    assigned = re.findall(r"self\.([a-z]\w*)(?=(?:, [\w.]+)* = )", source)
    for member in sorted({*assigned, *(member for base in own for member in vars(base))}):
        value = getattr(kind, member, None)
        if not re.fullmatch(f"[a-z].*|__({OPERATORS})__", member):
            continue
        if inspect.isfunction(value) or inspect.ismethod(value):
            yield from arguments(f"{name}.{member}", value)
        else:
            yield f"{name}.{member}"


def surface():
    for name in sorted(bk.__all__):
        value = getattr(bk, name)
        yield from (members if inspect.isclass(value) else arguments)(name, value)
    for name, command in typer.main.get_command(app).commands.items():
        for option in command.params:
            default = "" if option.required else f" = {option.default}"
            yield f"beoskit {name} {'/'.join(option.opts + option.secondary_opts)}{default}"
    for name, field in Grid.model_fields.items():
        yield f"sweep key {name}" + ("" if field.is_required() else f" = {field.default}")


def test_the_surface_is_the_recorded_one():
    assert set(surface()) == set(SNAPSHOT.read_text().splitlines())


def test_the_manual_has_every_name_and_true_signatures():
    page = (Path(__file__).parent.parent / "docs/api.md").read_text("utf-8")
    shown = dict(re.findall(r"^    (\w+)(\(.*?)\n\n", page, re.MULTILINE | re.DOTALL))
    assert set(bk.__all__) <= {*shown, *re.findall(r"`(\w+)`", page)}
    for name, text in shown.items():
        parameters = inspect.signature(getattr(bk, name)).parameters.values()
        bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
        assert text.split() == str(bare).split()
