"""The page of one HD-CNN sweep."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from sweeps import formats
from sweeps.dotted import canonical
from sweeps.report.charts import Chart
from sweeps.report.importance import Importance, importance
from sweeps.report.page import PAGE, Report, render_sweep
from sweeps.report.table import Column, Table, best_first
from sweeps.results.records import Trial
from sweeps.results.seeds import seed_metrics
from sweeps.results.stored import StoredSweep
from sweeps.results.stored_outputs import MissingOutputError
from sweeps.studies.hdcnn.candidates import Candidate
from sweeps.studies.hdcnn.report.charts import curves, effects, tradeoffs
from sweeps.studies.hdcnn.report.classes import Classes
from sweeps.studies.hdcnn.report.fields import HDCNNField
from sweeps.studies.hdcnn.report.search_result import SearchResult, search_results, shown_metrics
from sweeps.studies.hdcnn.report.verdict import Comparison, Verdict, compare, verdict

TEMPLATES = Path(__file__).with_name("templates")
DRAWING_CODE = (
    *("formats.py", "config/metrics.py", "results/*.py", "report/*.py", "report/templates/*"),
    *("studies/hdcnn/**/*.py", "studies/hdcnn/report/templates/*"),
)
"""The files of this package that decide what the page shows."""
MAX_IN_FULL = 8
"""Further searches get their verdict, but no charts or images."""


@dataclass
class View:
    """All that the page shows of one search."""

    result: SearchResult
    verdict: Verdict
    highlights: dict[Candidate, list[Comparison]]
    tradeoffs: list[Chart] = field(default_factory=list)
    effects: list[Chart] = field(default_factory=list)
    importance: Importance | None = None
    curves: list[Chart] = field(default_factory=list)
    classes: Classes | None = None

    @classmethod
    def of(cls, result: SearchResult, in_full: bool) -> Self:
        highlights = {
            highlight: [compare(highlight, baseline, "val") for baseline in result.baselines(highlight)]
            for highlight in result.highlights
        }
        view = cls(result, verdict(result), highlights)
        if in_full:
            view.tradeoffs, view.effects = tradeoffs(result), list(effects(result))
            view.importance, view.curves = importance(result.fields, result.metrics), list(curves(result))
            with suppress(MissingOutputError):
                view.classes = Classes.of(result.hdcnn or result.by_error[0]) if result.by_error else None
        return view


def hdcnn_report(stored: StoredSweep, rebuild: bool) -> Report:
    """Return the report. Unless `rebuild`, the stored page serves if it has the current stamp."""
    sweep, stamp = stored.sweep, _stamp(stored)
    with suppress(FileNotFoundError):
        if not rebuild and stamp.encode() in (earlier := stored.home.sweep_folder(sweep.name).read(PAGE)):
            return Report(earlier.decode())
    results = search_results(stored)
    page = render_sweep(
        stored,
        TEMPLATES / "hdcnn.html",
        views=[View.of(result, number < MAX_IN_FULL) for number, result in enumerate(results)],
        max_in_full=MAX_IN_FULL,
        table=_table(stored, {number: model for c in results for number, model in c.models.items()}),
        over_seeds=lambda model: {} if model.is_base else seed_metrics(model.trial.record, sweep.search),
        stamp=stamp,
    )
    return Report(page)


def _table(stored: StoredSweep, models: dict[int, Candidate]) -> Table:
    sweep, search = stored.sweep, stored.sweep.search
    error, *others = metrics = shown_metrics(search, search.kind, stored.trials)
    trials = best_first(stored.trials, [search.metrics[search.objectives[0]], *metrics])
    base_errors = {number: model.base.error("val") for number, model in models.items()}

    def base_error(trial: Trial) -> float | None:
        return base_errors.get(trial.record.trial)

    columns = [Column.of(error), Column("Base net's", error.format, base_error), *map(Column.of, others)]
    return Table(trials, HDCNNField.swept(sweep, trials), columns, metrics)


def _stamp(stored: StoredSweep) -> str:
    """Return a digest of the sweep, its records, and the code that draws them."""
    digest = hashlib.sha256(canonical(stored.sweep.written).encode())
    for trial in sorted(stored.trials, key=lambda trial: trial.record.trial):
        digest.update(trial.record.model_dump_json().encode())
    package = Path(formats.__file__).parent
    for path in sorted(path for pattern in DRAWING_CODE for path in package.glob(pattern)):
        digest.update(path.read_bytes())
    return digest.hexdigest()
