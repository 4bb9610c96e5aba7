"""A chart of one metric against another, and the Pareto front to draw in it."""

from collections.abc import Iterable, Sequence

from sweeps.config.search_settings import SearchSettings
from sweeps.engine.metric import Metric
from sweeps.report.axes import Axis
from sweeps.report.charts import Chart, Series, chart_title
from sweeps.results.ranking import pareto_front, rank
from sweeps.results.records import Trial


def front_by(metrics: Sequence[Metric], trials: Iterable[Trial], search: SearchSettings) -> list[Trial]:
    """Return the Pareto front by these metrics, ordered by the first, among trials within the constraints."""
    search = search.model_copy(update={"objectives": tuple(metric.name for metric in metrics)})
    return pareto_front(rank(trials, search), search)


def tradeoff_chart(x: Metric, y: Metric, series: Sequence[Series]) -> Chart:
    """Return a chart of these series. Outliers in `y` are left out, unless they have a letter."""
    marks = [mark for one in series for mark in one.marks]
    x_axis = Axis.of_metric(x, [mark.x for mark in marks])
    y_axis = Axis.without_outliers(y, [mark.y for mark in marks], [mark.y for mark in marks if mark.letter])
    return Chart(chart_title(y, x.words), x_axis, y_axis, series)
