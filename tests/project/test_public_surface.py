"""A change to a public name, argument or flag shows as a change to public_surface.txt."""

import dataclasses
import inspect
import re
from pathlib import Path

import typer.main

import beoskit as bk
from beoskit.cli.commands import app
from beoskit.experiments.sweeps.grid import SweepGrid
from support.paths import ROOT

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
    for name, field in SweepGrid.model_fields.items():
        yield f"sweep key {name}" + ("" if field.is_required() else f" = {field.default}")


def test_the_surface_is_the_recorded_one():
    assert set(surface()) == set(SNAPSHOT.read_text().splitlines())


def test_the_manual_has_every_name():
    page = (ROOT / "docs/reference/api.md").read_text("utf-8")
    assert set(bk.__all__) <= set(re.findall(r"`(\w+)`", page))


def public_functions():
    for name in bk.__all__:
        value = getattr(bk, name)
        is_result = dataclasses.is_dataclass(value) or inspect.isabstract(value)
        if not inspect.isclass(value) or not (is_result or issubclass(value, BaseException)):
            yield name, value
        for member, method in inspect.getmembers(value, callable):
            is_ours = (getattr(method, "__module__", None) or "").startswith("beoskit")
            if is_ours and not member.startswith("_"):
                yield f"{name}.{member}", method


def test_help_explains_every_parameter():
    unexplained = []
    for name, function in public_functions():
        text, wanted = function.__doc__, set(inspect.signature(function).parameters) - {"self"}
        entries = re.findall(r"(?m)^ +([\w, ]+): ", text.partition("Parameters:")[2])
        # A sentence is enough for a single parameter.
        named = re.findall(r"`(\w+)`", text) if len(wanted) == 1 else []
        unexplained += [(name, p) for p in wanted - {*named, *", ".join(entries).split(", ")}]
    assert unexplained == []
