"""A chart as plain data, which one template draws."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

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
    """For the legend, if it is to be there."""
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
        """Between 0 and 1. Those above the axis are left out."""
        marks = (mark._replace(x=self.x.place(mark.x), y=self.y.place(mark.y)) for mark in series.marks)
        return [mark for mark in marks if mark.y <= 1]

    @property
    def crowding(self) -> dict[str, int]:
        """For each letter, how many earlier ones lie so near that it must step aside."""
        marks = [mark for one in self.series if one.kind == "letters" for mark in self.placed(one)]
        return {
            a.letter: sum(
                b.letter < a.letter and abs(a.x - b.x) < 0.03 and abs(a.y - b.y) < 0.055 for b in marks
            )
            for a in marks
        }

    @property
    def left_out(self) -> int:
        return len({m for s in self.series if s.kind == "dots" for m in s.marks if self.y.place(m.y) > 1})


def error_axis(metric: str, errors: Collection[float], kept: Iterable[float]) -> Axis:
    """It holds all of `kept`, but not such `errors` as lie so far out that they would squash the rest."""
    first, third = np.percentile(list(errors), [25, 75])
    fence = third + 3 * max(third - first, 1)
    return Axis.of_metric(metric, [*kept, *(error for error in errors if error <= fence)])
