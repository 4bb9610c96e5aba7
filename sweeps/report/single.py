"""The page of one HD-CNN sweep."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from sweeps.dotted import canonical
from sweeps.report.charts import Chart
from sweeps.report.classes import Classes
from sweeps.report.compute import spending
from sweeps.report.contests import Contest, contests_of
from sweeps.report.curves import curves
from sweeps.report.effects import effects
from sweeps.report.importance import importance
from sweeps.report.page import FOLDER, PAGE, Report, headline, render
from sweeps.report.table import Table
from sweeps.report.tradeoffs import tradeoffs
from sweeps.report.verdict import Match, Verdict, match, verdict
from sweeps.results.records import Trial
from sweeps.results.seeds import seed_metrics
from sweeps.results.stored import StoredSweep
from sweeps.results.stored_outputs import Lost
from sweeps.studies.hdcnn.candidates import Candidate

MOST_IN_FULL = 8
"""Further searches get their answer, but no charts or pictures."""


@dataclass
class View:
    """All that the page shows of one contest."""

    contest: Contest
    verdict: Verdict
    picks: dict[Candidate, list[Match]]
    tradeoffs: list[Chart] = field(default_factory=list)
    effects: list[Chart] = field(default_factory=list)
    importance: dict[str, list[float]] = field(default_factory=dict)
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
            view.importance, view.curves = (
                importance(contest.fields, contest.objectives),
                list(curves(contest)),
            )
            with suppress(Lost):
                view.classes = Classes.of(contest.hdcnn or contest.by_error[0]) if contest.by_error else None
        return view


def sweep_page(stored: StoredSweep, rebuild: bool) -> Report:
    sweep, trials, evidence = stored.sweep, stored.trials, stored.outputs
    stamp = _stamp(stored, trials)
    with suppress(FileNotFoundError):
        if not rebuild and stamp.encode() in (earlier := stored.home.kept(sweep.name).read(PAGE)):
            return Report(earlier.decode())
    contests = contests_of(stored)
    views = [View.of(contest, number < MOST_IN_FULL) for number, contest in enumerate(contests)]
    page = render(
        "sweep.html",
        sweep=sweep,
        **headline(stored),
        views=views,
        models={number: model for contest in contests for number, model in contest.models.items()},
        most_in_full=MOST_IN_FULL,
        table=Table.of(sweep, trials),
        spending=spending(stored),
        over_seeds=lambda model: {} if model.is_base else seed_metrics(model.trial.record, sweep.search),
        stamp=stamp if evidence.is_whole else "",
    )
    return Report(page)


def _stamp(stored: StoredSweep, trials: Sequence[Trial]) -> str:
    """Changes with the sweep, with any of its records, and with the code that draws them."""
    digest = hashlib.sha256(canonical(stored.sweep.written).encode())
    for trial in sorted(trials, key=lambda trial: trial.record.trial):
        digest.update(trial.record.model_dump_json().encode())
    for path in sorted(
        [*FOLDER.glob("*.py"), *FOLDER.glob("templates/*"), *FOLDER.parent.glob("studies/hdcnn/*.py")]
    ):
        digest.update(path.read_bytes())
    return digest.hexdigest()
