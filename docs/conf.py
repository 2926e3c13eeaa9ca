"""Sphinx settings."""

from importlib.metadata import version as installed_version
from typing import Any

project = "beoskit"
release = installed_version("beoskit")
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "code"
myst_heading_anchors = 2
autodoc_member_order = "bysource"
autodoc_typehints = "none"
html_show_copyright = False
html_theme_options = {"page_width": "1100px", "fixed_sidebar": True}


def keep_bars(*arguments: Any) -> None:
    """Keep |v| in a docstring from being read as a substitution."""
    lines = arguments[-1]
    lines[:] = [line if line.startswith(">>>") else line.replace("|", r"\|") for line in lines]


def setup(app: Any) -> None:
    """Register the hook."""
    app.connect("autodoc-process-docstring", keep_bars)
