"""What every page shares: the templates, their style and their script."""

import base64
import hashlib
import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from sweeps import formats
from sweeps.config.file_model import ReportSettings
from sweeps.config.search_settings import SearchSettings
from sweeps.config.settings import Head
from sweeps.results.stored import StoredSweep

PAGE = "report.html"
FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class Report:
    page: str
    verdicts: list[dict[str, Any]] = field(default_factory=list)
    """For each of the FC paper's conclusions, as `summary.json` has it."""
    smallest: dict[str, Head] = field(default_factory=dict)
    """For each search of an FC study, the smallest head that is within noise of its best."""

    def copy_to_share(self, settings: ReportSettings) -> str:
        """Return the page as it may leave the home: without images, unless the sweep asks for them."""
        return self.page if settings.share_images else _without_images(self.page)


def headline(stored: StoredSweep) -> dict[str, Any]:
    """Return the values that `recommended.html` needs, with the sweep's kind of error."""
    kind = stored.sweep.search.kind
    return {"recommended": stored.leaderboard.recommendation, "kind": kind, "error": error_name(kind)}


def error_name(kind: str) -> str:
    return SearchSettings.metrics[f"val_{kind}"].words.removeprefix("validation ")


def _without_images(page: str) -> str:
    """Return the page with none of the data's images. Users' text is escaped, so it holds no tag."""
    return re.sub(r"<img\b[^>]*>", "", page).replace(
        '<p class="note" id="no-images" hidden>', '<p class="note" id="no-images">'
    )


def render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(**values)


@cache
def _templates() -> jinja2.Environment:
    """Every value is escaped, and the page's own policy lets only the one script run, and nothing load."""
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(FOLDER / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    script = (FOLDER / "templates" / "page.js").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    pages.globals |= {"script": script, "script_digest": digest}
    pages.filters |= formats.FILTERS | {"error_name": error_name}
    return pages
