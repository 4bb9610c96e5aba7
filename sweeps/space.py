"""The search space. A dimension turns a sampler's code, a plain number, into a field's value and back."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random
from typing import Any

Point = dict[str, Any]
"""A value for each swept field, by dotted name."""


@dataclass(frozen=True)
class Choices:
    values: tuple[Any, ...]

    @property
    def codes(self) -> range:
        return range(len(self.values))

    def value(self, code: Any) -> Any:
        return self.values[code]

    def code(self, value: Any) -> int | None:
        return self.values.index(value) if value in self.values else None

    def matches(self, value: Any) -> list[Any]:
        """The values that may have led to this setting. A listed section gives only some of its fields."""
        if isinstance(value, dict):
            return [v for v in self.values if isinstance(v, dict) and all(v[f] == value.get(f) for f in v)]
        return [value] if value in self.values else []


@dataclass(frozen=True)
class Steps:
    """Evenly spaced numbers: origin + code × step."""

    codes: range
    origin: float = 0
    step: float = 1
    log: bool = False

    def value(self, code: Any) -> Any:
        value = self.origin + code * self.step
        return value if isinstance(value, int) else float(f"{value:.12g}")  # 0.3, not 0.30000000000000004

    def code(self, value: Any) -> int | None:
        if not isinstance(value, int | float):
            return None
        code = round((value - self.origin) / self.step)
        return code if code in self.codes and self.value(code) == value else None

    def matches(self, value: Any) -> list[Any]:
        return [] if self.code(value) is None else [value]


@dataclass(frozen=True)
class Interval:
    low: float
    high: float
    log: bool = False

    def value(self, code: Any) -> Any:
        return float(code)

    def code(self, value: Any) -> float | None:
        return value if isinstance(value, float) and self.low <= value <= self.high else None

    def matches(self, value: Any) -> list[Any]:
        return [] if self.code(value) is None else [value]


Dimension = Choices | Steps | Interval


def ends(dimension: Dimension) -> list[Any]:
    """The values that, if they are all valid, make the whole dimension valid."""
    if isinstance(dimension, Interval):
        return [dimension.low, dimension.high]
    codes = dimension.codes if isinstance(dimension, Choices) else (dimension.codes[0], dimension.codes[-1])
    return [dimension.value(code) for code in codes]


@dataclass(frozen=True)
class Space:
    dimensions: dict[str, Dimension]

    @property
    def size(self) -> float:
        sizes = (math.inf if isinstance(d, Interval) else len(d.codes) for d in self.dimensions.values())
        return math.prod(sizes)

    def grid(self) -> dict[str, range]:
        """The codes of each dimension that has a finite number of them."""
        return {name: d.codes for name, d in self.dimensions.items() if not isinstance(d, Interval)}

    def point(self, codes: dict[str, Any]) -> Point:
        return {name: dimension.value(codes[name]) for name, dimension in self.dimensions.items()}

    def codes(self, point: Point) -> dict[str, Any]:
        """Null for each value that lies outside its dimension."""
        return {name: dimension.code(point[name]) for name, dimension in self.dimensions.items()}

    def points(self) -> Iterator[Point]:
        """All points of a finite space."""
        grid = self.grid()
        return (
            self.point(dict(zip(grid, codes, strict=True))) for codes in itertools.product(*grid.values())
        )

    def sample(self, random: Random) -> Point:
        """A uniformly random point."""
        return {
            name: d.value(
                random.uniform(d.low, d.high) if isinstance(d, Interval) else random.choice(d.codes)
            )
            for name, d in self.dimensions.items()
        }
