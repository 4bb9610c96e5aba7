"""A chart of training curves."""

import math
from collections.abc import Callable, Iterable, Sequence

from sweeps.report.axes import Axis
from sweeps.report.charts import COLOURS, Chart, Mark, Series

MAX_CURVES, MAX_POINTS = 40, 200


def curve_chart(
    title: str,
    y_title: str,
    curves: Iterable[tuple[str, Sequence[float]]],
    show: Callable[[float], str] = "{:g}".format,
) -> Chart | None:
    """Return a chart of the first `MAX_CURVES` distinct curves, or None if there is no value to draw.

    Args:
        title: The chart's title.
        y_title: What the curves measure.
        curves: A label, and one value per epoch. Without a label, a curve is faint. Equal curves are merged.
        show: Formats the ticks of the vertical axis.
    """
    labels: dict[tuple[float, ...], set[str]] = {}
    for label, values in curves:
        if (curve := tuple(values)) and (curve in labels or len(labels) < MAX_CURVES):
            labels.setdefault(curve, set()).add(label)
    if not (finite := [value for curve in labels for value in curve if math.isfinite(value)]):
        return None
    series, colours = [], iter(COLOURS)
    for curve, names in labels.items():
        marks = [Mark(n, y, f"epoch {n}: {y:.4g}") for n, y in enumerate(curve, 1) if math.isfinite(y)]
        marks = marks[:: -1 - len(marks) // MAX_POINTS][::-1]  # backwards, to keep the last epoch
        label = ", ".join(sorted(names - {""}))
        colour = next(colours, "slate") if label else "faint"
        series.append(Series(label, colour, marks, "joined" if len(marks) < 5 else "line"))
    series.sort(key=lambda one: bool(one.label))
    x = Axis.of_numbers("Epoch", [1, max(map(len, labels))], integer=True)
    return Chart(title, x, Axis.of_numbers(y_title, finite, show), series)
