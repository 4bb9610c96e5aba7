"""A chart as plain data, which `drawings.html` draws as SVG."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sweeps.engine.metric import Metric
from sweeps.report.axes import Axis

COLOURS = ("blue", "teal", "purple", "rose", "olive", "brown", "cyan", "slate")
"""Classes of the style sheet. Besides them, `flat` is kept for flat nets, and `faint` for the background."""


class Mark(NamedTuple):
    x: Any
    y: float
    tip: str = ""
    letter: str = ""


@dataclass(frozen=True)
class Series:
    label: str
    """Its entry in the legend. If empty, it has none."""
    colour: str
    marks: Sequence[Mark]
    kind: Literal["dots", "line", "joined", "steps", "letters", "level"] = "dots"
    """`joined` is dots on a line, and `level` a line across the chart at its one mark's height."""


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    note: str = ""

    def placed(self, series: Series) -> list[Mark]:
        """Return the series' marks with coordinates between 0 and 1, without those beyond the axis."""
        marks = (mark._replace(x=self.x.place(mark.x), y=self.y.place(mark.y)) for mark in series.marks)
        return [mark for mark in marks if 0 <= mark.y <= 1]

    @property
    def overlaps(self) -> dict[str, int]:
        """For each letter, how many earlier ones overlap it. It is shifted right by that many."""
        marks = [mark for one in self.series if one.kind == "letters" for mark in self.placed(one)]
        return {
            a.letter: sum(
                b.letter < a.letter and abs(a.x - b.x) < 0.03 and abs(a.y - b.y) < 0.055 for b in marks
            )
            for a in marks
        }

    @property
    def left_out(self) -> int:
        return len(
            {m for s in self.series if s.kind == "dots" for m in s.marks if not 0 <= self.y.place(m.y) <= 1}
        )


def chart_title(metric: Metric, against: str) -> str:
    words = metric.words.removeprefix("validation ")
    return f"{words[0].upper()}{words[1:]} against {against}"
