"""The Pareto front of error, operations and size."""

from collections.abc import Iterable, Mapping, Sequence

from sweeps.ranking import pareto_front
from sweeps.report.axes import Axis
from sweeps.report.charts import Chart, Mark, Series, error_axis
from sweeps.report.contests import Contest
from sweeps.report.formats import METRICS, OBJECTIVES
from sweeps.report.models import Model

COSTS = OBJECTIVES[1:]


def front(contest: Contest, *objectives: str) -> list[Model]:
    search = contest.sweep.search.model_copy(update={"objectives": objectives})
    ranked = [model.trial for model in contest.ranked(*objectives)]
    return [contest.models[trial.record.trial] for trial in pareto_front(ranked, search)]


def tradeoffs(contest: Contest) -> list[Chart]:
    if len(contest.models) + len(contest.lettered) < 3:
        return []
    unbeaten = dict.fromkeys(front(contest, *OBJECTIVES))
    others = [m for m in contest.models.values() if m not in unbeaten and m not in contest.lettered]

    def series(cost: str) -> list[Series]:
        def lettered(flat: bool) -> list[Mark]:
            shown = [model for model in reversed(contest.lettered) if model.is_flat == flat]
            return marks(contest, shown, cost, contest.lettered)

        return [
            Series("other trials", "faint", marks(contest, others, cost)),
            Series("", "blue", marks(contest, front(contest, cost, "val_error"), cost), "steps"),
            Series("Pareto front", "blue", marks(contest, unbeaten, cost)),
            Series("flat net", "flat", lettered(True), "letters"),
            Series("", "blue", lettered(False), "letters"),
        ]

    return [error_against(cost, series(cost)) for cost in COSTS]


def marks(
    contest: Contest, models: Iterable[Model], cost: str, letters: Mapping[Model, str] | None = None
) -> list[Mark]:
    found = []
    for model in models:
        figures = {name: value for name in OBJECTIVES if (value := model.metric(name)) is not None}
        if cost in figures:
            tip = f"{contest.describe(model)}\n{', '.join(METRICS[n][1](v) for n, v in figures.items())}"
            found.append(Mark(figures[cost], figures["val_error"], tip, letters[model] if letters else ""))
    return found


def error_against(cost: str, series: Sequence[Series]) -> Chart:
    every = [mark for one in series for mark in one.marks]
    kept = [mark.y for one in series if one.kind == "letters" for mark in one.marks]
    x, y = Axis.of_metric(cost, [mark.x for mark in every]), error_axis([mark.y for mark in every], kept)
    return Chart(f"Error against {x.title.lower()}", x, y, series)
