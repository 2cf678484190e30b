"""Filling a template. Every value is escaped, so names from users stay text."""

from pathlib import Path
from typing import Any

import jinja2

from adraster._version import __version__


def write_page(page: Path, template: str, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("adraster", "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    text = environment.get_template(template).render(version=__version__, **values)
    page.write_text(text, encoding="utf-8", errors="replace")
