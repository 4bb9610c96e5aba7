"""Renders a page from its template, with the style sheet and the script inside it."""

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
from sweeps.report.compute import compute_costs
from sweeps.results.stored import StoredSweep

PAGE = "report.html"
TEMPLATES = Path(__file__).with_name("templates")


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


def unmet_constraints(search: SearchSettings) -> str:
    """Return what to tell a user whose trials all miss the constraints."""
    limits = [
        f"{name} {'≥' if search.metrics[name].maximize else '≤'} {limit:,.10g}"
        for name, limit in search.constraints.items()
    ]
    return f"None has {formats.listing(limits)}. Loosen search.constraints, or widen the space."


def _without_images(page: str) -> str:
    """Return the page with none of the data's images. Users' text is escaped, so it holds no tag."""
    return re.sub(r"<img\b[^>]*>", "", page).replace(
        '<p class="note" id="no-images" hidden>', '<p class="note" id="no-images">'
    )


def render_sweep(stored: StoredSweep, template: Path, **values: Any) -> str:
    """Like `render`, and adds the values that `sweep.html` and `recommended.html` need."""
    sweep, costs = stored.sweep, compute_costs(stored)
    return render(
        template,
        sweep=sweep,
        recommended=stored.leaderboard.recommendation,
        can_export=any(sweep.study.model_identity(trial.record.outcome) for trial in stored.trials[:1]),
        costs=costs,
        is_whole=stored.outputs.is_whole,
        **values,
    )


def render(template: Path, **values: Any) -> str:
    """Return a template's page. It may use the templates in its own folder, and those in `TEMPLATES`."""
    return _environment(template.parent).get_template(template.name).render(**values)


@cache
def _environment(folder: Path) -> jinja2.Environment:
    """Every value is escaped. The content-security policy allows `page.js` alone, and no requests."""
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader([folder, TEMPLATES]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    script = (TEMPLATES / "page.js").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    pages.globals |= {"script": script, "script_digest": digest, "unmet_constraints": unmet_constraints}
    pages.filters |= formats.FILTERS
    return pages
