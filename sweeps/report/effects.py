"""A chart of a metric against one swept field."""

from collections.abc import Callable, Sequence

from sweeps.engine.metric import Metric
from sweeps.report.axes import Axis
from sweeps.report.charts import COLOURS, Chart, Mark, Series, chart_title
from sweeps.report.fields import Field
from sweeps.results.records import Trial


def effect_chart(
    metric: Metric,
    field: Field,
    fields: Sequence[Field],
    describe: Callable[[Trial], str],
    by: Field | None = None,
    baseline: Series | None = None,
    from_zero: bool = False,
) -> Chart:
    """Return a chart with one dot per trial, and lines through the best trials.

    Where the search has all those points, as a grid has, the lines hold the other fields at the best trial's.

    Args:
        metric: What the vertical axis shows.
        field: What the horizontal axis shows. Its trials must be ordered from the best.
        fields: All the fields that vary.
        describe: Returns a trial's tooltip.
        by: A field that gets one line per value.
        baseline: A level to draw across the chart.
        from_zero: Start the vertical axis at zero.
    """
    best, others = field.trials[0], [f.name for f in fields if f.name not in (field.name, by and by.name)]

    def best_at_each_point(trials: Sequence[Trial]) -> dict[tuple[str, object], Trial]:
        return {(by.label(t) if by else "", field.value(t)): t for t in reversed(trials)}

    def mark(trial: Trial) -> Mark:
        value = trial.record.outcome.metrics[metric.name]
        return Mark(field.value(trial), value, f"{describe(trial)}\n{metric.format(value)}")

    drawn, note = best_at_each_point(field.trials), "Lines join the best trial at each value."
    like_best = best_at_each_point(
        [t for t in field.trials if all(t.value(name) == best.value(name) for name in others)]
    )
    if like_best.keys() == drawn.keys():
        drawn, note = (
            like_best,
            f"Lines hold the other fields as in trial {best.record.trial}." * bool(others),
        )
    scattered = field.is_continuous and len(drawn) > len(field.trials) / 2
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
    lines = [baseline, *lines] if baseline else lines
    kept = [mark.y for line in lines for mark in line.marks] + [0] * from_zero
    y = Axis.without_outliers(metric, [mark.y for mark in dots.marks], kept)
    title = chart_title(metric, field.long_title) + (f", for each {by.title}" if by else "")
    return Chart(title, field.axis, y, [dots, *lines], "" if scattered else note)
