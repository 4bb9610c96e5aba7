"""What each swept field does to the error, and to the cost that it is meant to cut."""

from collections.abc import Iterator, Sequence

from sweeps.config.search_settings import SearchSettings
from sweeps.report.axes import Axis
from sweeps.report.charts import COLOURS, Chart, Mark, Series, error_axis
from sweeps.report.contests import Contest
from sweeps.report.fields import Field
from sweeps.results.records import Trial

SAVES = {"gating": "components_run", "pq": "model_bytes", "compression": "model_bytes"}
"""What the fields of each section trade for error."""


def effects(contest: Contest) -> Iterator[Chart]:
    fields = {field.name: field for field in contest.fields}
    gamma = fields.get("hierarchy.gamma")
    if gamma and "hierarchy.K" in fields and len(gamma.levels) <= len(COLOURS):
        del fields[gamma.name]
        yield _chart(contest, fields.pop("hierarchy.K"), contest.error, gamma)
    for field in fields.values():
        yield _chart(contest, field, contest.error)
        if cost := SAVES.get(field.name.partition(".")[0]):
            yield _chart(contest, field, cost)


def _chart(contest: Contest, field: Field, metric: str, by: Field | None = None) -> Chart:
    """Lines run through the best trial where the search has all those points, as a grid has."""

    def figures(trial: Trial) -> list[float]:
        return [trial.record.outcome.metrics[name] for name in contest.objectives]

    best = min(field.trials, key=figures)
    others = [other.name for other in contest.fields if other not in (field, by)]

    def cells(trials: Sequence[Trial]) -> dict[tuple[str, object], Trial]:
        worst_first = sorted(trials, key=figures, reverse=True)
        return {(by.label(t) if by else "", field.value(t)): t for t in worst_first}

    def mark(trial: Trial) -> Mark:
        value, model = trial.record.outcome.metrics[metric], contest.models[trial.record.trial]
        return Mark(
            field.value(trial),
            value,
            f"{contest.describe(model)}\n{SearchSettings.metrics[metric].format(value)}",
        )

    drawn = cells(field.trials)
    through = cells([t for t in field.trials if all(t.point[name] == best.point[name] for name in others)])
    note = "Lines join the most accurate trial at each value."
    scattered = field.is_scale and len(drawn) > len(field.trials) / 2
    if through.keys() == drawn.keys():
        drawn, note = through, f"Lines hold the other fields as in trial {best.record.trial}." * bool(others)
    lines = [
        Series(
            f"{by.title} {level}" if by else "",
            colour,
            [mark(drawn[level, x]) for x in field.levels if (level, x) in drawn],
            "joined",
        )
        for level, colour in zip(by.levels if by else [""], COLOURS, strict=False)
        if not scattered
    ]
    dots = Series("", "faint" if lines else "blue", [mark(trial) for trial in field.trials])
    values = [mark.y for mark in dots.marks]
    if metric == contest.error:
        base = contest.models[best.record.trial].base.error("val")
        if best.settings.hierarchy and base is not None:
            lines.insert(0, Series("base net", "flat", [Mark(field.value(best), base)], "level"))
        y = error_axis(metric, values, [mark.y for line in lines for mark in line.marks])
    else:
        y = Axis.of_metric(metric, values)
    what, against = (
        y.title.removeprefix("Validation ").capitalize(),
        "compression" if field.name == "pq" else field.title,
    )
    title = f"{what} against {against}" + (f", for each {by.title}" if by else "")
    return Chart(title, field.axis, y, [dots, *lines], "" if scattered else note)
