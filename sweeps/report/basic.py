"""The report of a study that has no page of its own."""

from collections.abc import Iterator, Sequence
from functools import partial

from sweeps.config.search_settings import SearchSettings
from sweeps.engine.metric import Metric
from sweeps.report.charts import Chart, Mark, Series
from sweeps.report.curves import curve_chart
from sweeps.report.effects import effect_chart
from sweeps.report.fields import Field
from sweeps.report.importance import importance
from sweeps.report.page import TEMPLATES, Report, render_sweep
from sweeps.report.table import Column, Table, best_first
from sweeps.report.tradeoffs import front_by, tradeoff_chart
from sweeps.results.ranking import by_search
from sweeps.results.records import Trial
from sweeps.results.stored import StoredSweep

LABELLED_CURVES = 3


def basic_report(stored: StoredSweep) -> Report:
    """Return a page that needs nothing of the study but its metrics."""
    sweep, search = stored.sweep, stored.sweep.search
    trials = best_first(stored.trials, [search.metrics[name] for name in search.ranking_metrics])
    complete = [trial for trial in trials if trial.record.outcome.state == "complete"]

    def of_every_trial(*names: str) -> list[Metric]:
        shared = (n for n in dict.fromkeys(names) if all(n in t.record.outcome.metrics for t in complete))
        return [search.metrics[name] for name in shared]

    objectives, fields = of_every_trial(*search.objectives), Field.varied(sweep, trials)
    describe = partial(_describe, fields)
    page = render_sweep(
        stored,
        TEMPLATES / "basic.html",
        table=Table(
            trials,
            Field.swept(sweep, trials),
            _columns(search, trials),
            of_every_trial(*search.objectives, *search.constraints),
        ),
        tradeoffs=[
            _tradeoff(stored, complete, fields, other, objectives) for other in objectives[1:] if complete
        ],
        effects=[
            effect_chart(first, field, fields, describe) for first in objectives[:1] for field in fields
        ],
        importance=importance(fields, objectives),
        curves=list(_curves(complete)),
    )
    return Report(page)


def _describe(fields: Sequence[Field], trial: Trial) -> str:
    name = f"variant {trial.record.variant}" if trial.record.variant else f"trial {trial.record.trial}"
    return "\n".join([name, *(f"{field.title} {field.label(trial)}" for field in fields)])


def _columns(search: SearchSettings, trials: Sequence[Trial]) -> list[Column]:
    """Return a column for each metric that has a value, even one that the study does not declare."""
    measured = {name for trial in trials for name in trial.record.metrics}
    names = dict.fromkeys([*search.objectives, *search.metrics, *sorted(measured)])
    return [Column.of(search.metrics.get(name) or Metric(name)) for name in names if name in measured]


def _tradeoff(
    stored: StoredSweep,
    complete: Sequence[Trial],
    fields: Sequence[Field],
    x: Metric,
    objectives: Sequence[Metric],
) -> Chart:
    """Return the first objective against `x`. Each search has its own front."""
    y, search, searches = objectives[0], stored.sweep.search, by_search(complete).values()

    def marks(trials: Sequence[Trial], letter: str = "") -> list[Mark]:
        found = []
        for trial in trials:
            values = trial.record.outcome.metrics
            tip = "\n".join([_describe(fields, trial), *(m.phrase(values[m.name]) for m in objectives)])
            found.append(Mark(values[x.name], values[y.name], tip, letter))
        return found

    front = [trial for trials in searches for trial in front_by(objectives, trials, search)]
    numbers = {trial.record.trial for trial in front}
    series = [
        Series("other trials", "faint", marks([t for t in complete if t.record.trial not in numbers])),
        *(Series("", "blue", marks(front_by([x, y], trials, search)), "steps") for trials in searches),
        Series("Pareto front", "blue", marks(front)),
        Series(
            "recommended", "teal", marks([*filter(None, [stored.leaderboard.recommended])], "R"), "letters"
        ),
    ]
    return tradeoff_chart(x, y, series)


def _curves(complete: Sequence[Trial]) -> Iterator[Chart]:
    """Yield a chart for each curve that a stage returned."""
    curves: dict[str, list[tuple[str, list[float]]]] = {}
    for rank, trial in enumerate(complete):
        label = f"trial {trial.record.trial}" if rank < LABELLED_CURVES else ""
        for name, curve in trial.record.outcome.curves.items():
            curves.setdefault(name, []).append((label, curve))
    for name, labelled in curves.items():
        stage, _, measure = name.partition(".")
        if chart := curve_chart(f"{stage}: {measure}", measure, labelled):
            yield chart
