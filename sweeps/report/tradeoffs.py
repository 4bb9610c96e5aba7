"""The Pareto front of error, operations and size."""

from collections.abc import Iterable, Mapping, Sequence

from sweeps.config.metrics import COSTS
from sweeps.config.search_settings import SearchSettings
from sweeps.report.axes import Axis
from sweeps.report.charts import Chart, Mark, Series, error_axis
from sweeps.report.contests import Contest
from sweeps.results.ranking import pareto_front
from sweeps.studies.hdcnn.candidates import Candidate


def front(contest: Contest, *objectives: str) -> list[Candidate]:
    search = contest.sweep.search.model_copy(update={"objectives": objectives})
    ranked = [model.trial for model in contest.ranked(*objectives)]
    return [contest.models[trial.record.trial] for trial in pareto_front(ranked, search)]


def tradeoffs(contest: Contest) -> list[Chart]:
    if len(contest.models) + len(contest.lettered) < 3:
        return []
    unbeaten = dict.fromkeys(front(contest, *contest.objectives))
    others = [m for m in contest.models.values() if m not in unbeaten and m not in contest.lettered]

    def series(cost: str) -> list[Series]:
        def lettered(flat: bool) -> list[Mark]:
            shown = [model for model in reversed(contest.lettered) if model.is_flat == flat]
            return marks(contest, shown, cost, contest.lettered)

        return [
            Series("other trials", "faint", marks(contest, others, cost)),
            Series("", "blue", marks(contest, front(contest, cost, contest.error), cost), "steps"),
            Series("Pareto front", "blue", marks(contest, unbeaten, cost)),
            Series("flat net", "flat", lettered(True), "letters"),
            Series("", "blue", lettered(False), "letters"),
        ]

    return [error_against(contest.error, cost, series(cost)) for cost in COSTS]


def marks(
    contest: Contest, models: Iterable[Candidate], cost: str, letters: Mapping[Candidate, str] | None = None
) -> list[Mark]:
    found = []
    for model in models:
        figures = {name: value for name in contest.objectives if (value := model.metric(name)) is not None}
        if cost in figures and contest.error in figures:
            shown = (SearchSettings.metrics[name].format(value) for name, value in figures.items())
            tip = f"{contest.describe(model)}\n{', '.join(shown)}"
            found.append(Mark(figures[cost], figures[contest.error], tip, letters[model] if letters else ""))
    return found


def error_against(error: str, cost: str, series: Sequence[Series]) -> Chart:
    every = [mark for one in series for mark in one.marks]
    kept = [mark.y for one in series if one.kind == "letters" for mark in one.marks]
    x, y = (
        Axis.of_metric(cost, [mark.x for mark in every]),
        error_axis(error, [mark.y for mark in every], kept),
    )
    return Chart(
        f"{y.title.removeprefix('Validation ').capitalize()} against {x.title.lower()}", x, y, series
    )
