"""A metric: a number that trials report, and that a search can minimise or maximise."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

SPLIT_NAMES = {"val": "validation", "test": "test"}


@dataclass(frozen=True)
class Metric:
    """A column of the results table. One called `val_NAME` also gives the column `test_NAME`."""

    name: str
    label: str = ""
    """Its name in a sentence, without the split. The default is taken from `name`."""
    format: Callable[[float], str] = "{:.4g}".format
    maximize: bool = False
    function: Callable[[Tensor, Tensor], float] | None = None
    """From probabilities (N, C) and labels (N) to its value. The built-in scoring stages call it."""
    objective: bool = True
    """False if it must not guide a search."""
    integer: bool = False
    unit: str | None = None
    """What follows its value in a sentence, in place of the label."""
    limits: tuple[float, float] = (-math.inf, math.inf)
    """The range of its values, to which a confidence interval is cut."""

    @property
    def split(self) -> str | None:
        """`val` or `test`, if it is measured on a split."""
        return prefix if (prefix := self.name.partition("_")[0]) in SPLIT_NAMES else None

    @property
    def kind(self) -> str:
        """Its name without the split."""
        return self.name.partition("_")[2] if self.split else self.name

    @property
    def words(self) -> str:
        """Its name in a sentence, such as "validation top-5 error"."""
        label = self.label or self.kind.replace("_", " ")
        return f"{SPLIT_NAMES[self.split]} {label}" if self.split else label

    @property
    def title(self) -> str:
        return self.words[0].upper() + self.words[1:]

    @property
    def import_path(self) -> str | None:
        """Where a worker finds its function, as `module:function`."""
        return f"{self.function.__module__}:{self.function.__qualname__}" if self.function else None

    def on_test(self) -> Metric:
        return replace(self, name=f"test_{self.kind}", objective=False)

    def loss(self, value: float | None) -> float:
        """Return the value with the sign that makes lower better. A missing value is the worst."""
        return math.inf if value is None else -value if self.maximize else value

    def phrase(self, value: float) -> str:
        """Return the value with its name, such as "4.20% test error" or "247 kB"."""
        return f"{self.format(value)} {self.words if self.unit is None else self.unit}".strip()


def metric_table(metrics: tuple[Metric, ...]) -> dict[str, Metric]:
    """Return the metrics by name, followed by the test metric of each validation metric."""
    tests = (metric.on_test() for metric in metrics if metric.split == "val")
    return {metric.name: metric for metric in (*metrics, *tests)}
