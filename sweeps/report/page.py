"""What every page shares: the templates, their style and their script."""

import base64
import hashlib
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from sweeps.report import formats
from sweeps.settings import Head

PAGE = "report.html"
FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class Report:
    page: str
    verdicts: list[dict[str, Any]] = field(default_factory=list)
    """For each of the FC paper's conclusions, as `summary.json` has it."""
    smallest: dict[str, Head] = field(default_factory=dict)
    """For each search of an FC study, the smallest head that is within noise of its best."""


def render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(**values)


@cache
def _templates() -> jinja2.Environment:
    """Every value is escaped, and the page's own policy lets only the one script run, and nothing load."""
    pages = jinja2.Environment(
        loader=jinja2.ChoiceLoader(
            [
                jinja2.FileSystemLoader(FOLDER / "templates"),
                jinja2.PrefixLoader({"fc": jinja2.FileSystemLoader(FOLDER.parent / "fc")}),
            ]
        ),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    script = (FOLDER / "templates" / "page.js").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    pages.globals |= {"script": script, "script_digest": digest}
    pages.filters |= formats.FILTERS
    return pages
