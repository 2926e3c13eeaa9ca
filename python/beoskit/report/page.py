"""A report: one self-contained HTML page, and its figures as files."""

import base64
import io
import itertools
import math
from dataclasses import dataclass, field
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from beoskit import __version__
from beoskit._base.files import write_atomically
from beoskit._base.formats import version_of
from beoskit.report.style import finish_layout
from beoskit.report.terms import terms_in
from beoskit.storage.ownership import FIGURE_METADATA, REPORT, may_replace, require_replaceable

FIGURES = "figures"


@dataclass(frozen=True)
class Picture:
    """A figure, the name of its files, and its caption."""

    name: str
    figure: Figure
    caption: str


@dataclass(frozen=True)
class Section:
    """A part of a page, shown in the order of its fields. The page escapes all its text."""

    heading: str
    paragraphs: list[str] = field(default_factory=list)
    table: list[list[str]] = field(default_factory=list)
    """The first row is the header."""
    pictures: list[Picture] = field(default_factory=list)


@dataclass(frozen=True)
class Page:
    """A whole report. `findings` and `warnings` open the page, and a command prints them."""

    title: str
    findings: list[str]
    warnings: list[str]
    sections: list[Section]

    @property
    def terms(self) -> Section:
        """Explains the terms that the page uses."""
        texts = [self.title, *self.findings, *self.warnings]
        for section in self.sections:
            texts += [*section.paragraphs, *itertools.chain(*section.table)]
            texts += [picture.caption for picture in section.pictures]
        return Section("Terms", table=[["Term", "Meaning"], *terms_in(" ".join(texts))])

    def write(self, folder: Path) -> list[Path]:
        """Write report.html, and each figure as PNG and PDF under figures/.

        Return the figures' paths that are left as they are, since they may be the user's own.
        """
        require_replaceable(folder / REPORT)
        (folder / FIGURES).mkdir(exist_ok=True)
        images, taken = {}, []
        for picture in (picture for section in self.sections for picture in section.pictures):
            png = _saved(picture.figure, "png")
            # The PDF goes first, since an old one is recognised by the PNG beside it.
            for kind, content in {"pdf": _saved(picture.figure, "pdf"), "png": png}.items():
                path = folder / FIGURES / f"{picture.name}.{kind}"
                if may_replace(path):
                    write_atomically(path, content)
                else:
                    taken.append(path)
            images[picture.name] = base64.b64encode(png).decode()
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader("beoskit.report", "."),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
        )
        html = templates.get_template("page.html").render(
            page=self, images=images, version=__version__, format_version=version_of("summary")
        )
        write_atomically(folder / REPORT, html.encode(errors="replace"))
        return taken


def number(value: float | None) -> str:
    """Show a measured number, or a dash for a missing one."""
    if value is None or math.isnan(value):
        return "–"
    return f"{value:,}" if isinstance(value, int) else f"{value:.4g}"


def _saved(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    finish_layout(figure)
    figure.savefig(buffer, format=kind, metadata=FIGURE_METADATA[kind])
    return buffer.getvalue()
