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
from sweeps.results.stored_outputs import Lost
from sweeps.studies.hdcnn.candidates import Candidate
from sweeps.studies.hdcnn.report.charts import curves, effects, tradeoffs
from sweeps.studies.hdcnn.report.classes import Classes
from sweeps.studies.hdcnn.report.contests import Contest, contests_of, shown_metrics
from sweeps.studies.hdcnn.report.fields import HDCNNField
from sweeps.studies.hdcnn.report.verdict import Match, Verdict, match, verdict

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

    contest: Contest
    verdict: Verdict
    picks: dict[Candidate, list[Match]]
    tradeoffs: list[Chart] = field(default_factory=list)
    effects: list[Chart] = field(default_factory=list)
    importance: Importance | None = None
    curves: list[Chart] = field(default_factory=list)
    classes: Classes | None = None

    @classmethod
    def of(cls, contest: Contest, in_full: bool) -> Self:
        picks = {
            pick: [match(pick, rival, "val") for rival in contest.rivals(pick)] for pick in contest.picks
        }
        view = cls(contest, verdict(contest), picks)
        if in_full:
            view.tradeoffs, view.effects = tradeoffs(contest), list(effects(contest))
            view.importance, view.curves = importance(contest.fields, contest.metrics), list(curves(contest))
            with suppress(Lost):
                view.classes = Classes.of(contest.hdcnn or contest.by_error[0]) if contest.by_error else None
        return view


def hdcnn_report(stored: StoredSweep, rebuild: bool) -> Report:
    """Return the report. Unless `rebuild`, the stored page serves if it has the current stamp."""
    sweep, stamp = stored.sweep, _stamp(stored)
    with suppress(FileNotFoundError):
        if not rebuild and stamp.encode() in (earlier := stored.home.kept(sweep.name).read(PAGE)):
            return Report(earlier.decode())
    contests = contests_of(stored)
    page = render_sweep(
        stored,
        TEMPLATES / "hdcnn.html",
        views=[View.of(contest, number < MAX_IN_FULL) for number, contest in enumerate(contests)],
        max_in_full=MAX_IN_FULL,
        table=_table(stored, {number: model for c in contests for number, model in c.models.items()}),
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
