"""The search space. A dimension turns a sampler's code, a plain number, into a field's value and back."""

import itertools
import math
from collections.abc import Container, Iterator
from dataclasses import dataclass
from random import Random
from typing import Any

from sweeps.dotted import lookup, within

Point = dict[str, Any]
"""A value for each swept field, by dotted name."""
HEAD = "model.head"


class _Listed:
    """A dimension whose codes a grid can visit."""

    codes: range

    @property
    def size(self) -> float:
        return len(self.codes)

    def draw(self, random: Random) -> int:
        return random.choice(self.codes)


@dataclass(frozen=True)
class Choices(_Listed):
    values: tuple[Any, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "codes", range(len(self.values)))

    def value(self, code: Any) -> Any:
        return self.values[code]

    def code(self, value: Any) -> int | None:
        return self.values.index(value) if value in self.values else None

    def matches(self, value: Any) -> list[Any]:
        """Return the values that may have led to this setting. A listed section may omit fields."""
        if isinstance(value, dict):
            return [v for v in self.values if isinstance(v, dict) and all(v[f] == value.get(f) for f in v)]
        return [value] if value in self.values else []


@dataclass(frozen=True)
class Steps(_Listed):
    """Evenly spaced numbers: origin + code × step."""

    codes: range
    origin: float = 0
    step: float = 1
    log: bool = False

    def draw(self, random: Random) -> int:
        if not self.log:
            return super().draw(random)
        low, high = self.codes[0], self.codes[-1]
        # As in Optuna, each whole number gets the part of the scale that rounds to it.
        return min(high, max(low, round(_log_uniform(random, low - 0.5, high + 0.5))))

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
    size = math.inf

    def draw(self, random: Random) -> float:
        return _log_uniform(random, self.low, self.high) if self.log else random.uniform(self.low, self.high)

    def value(self, code: Any) -> Any:
        return float(code)

    def code(self, value: Any) -> float | None:
        return value if isinstance(value, float) and self.low <= value <= self.high else None

    def matches(self, value: Any) -> list[Any]:
        return [] if self.code(value) is None else [value]


@dataclass(frozen=True)
class Heads:
    """Any depth, and any of the FC paper's widths in each layer. A code lists indices into `widths`."""

    max_width: int
    max_depth: int
    classes: int = 1
    """Known only once the data is open."""

    @property
    def widths(self) -> list[int]:
        """The number of classes, and each power of two above it."""
        powers = (2**n for n in range(self.classes.bit_length(), self.max_width.bit_length()))
        return [self.classes, *powers]

    @property
    def size(self) -> float:
        return float(sum(len(self.widths) ** depth for depth in range(self.max_depth + 1)))

    def draw(self, random: Random) -> list[int]:
        return random.choices(range(len(self.widths)), k=random.randint(0, self.max_depth))

    def value(self, code: Any) -> Any:
        return [self.widths[index] for index in code]

    def code(self, value: Any) -> list[int] | None:
        return [self.widths.index(width) for width in value] if set(value) <= set(self.widths) else None

    def matches(self, value: Any) -> list[Any]:
        return [value] if len(value) <= self.max_depth and max(value, default=0) <= self.max_width else []


Dimension = Choices | Steps | Interval | Heads


def _log_uniform(random: Random, low: float, high: float) -> float:
    return min(high, max(low, math.exp(random.uniform(math.log(low), math.log(high)))))


def ends(dimension: Dimension) -> list[Any]:
    """Return the values that, if they are all valid, make the whole dimension valid."""
    if isinstance(dimension, Interval):
        return [dimension.low, dimension.high]
    if isinstance(dimension, Heads):
        return [[], [dimension.max_width] * dimension.max_depth]
    codes = dimension.codes if isinstance(dimension, Choices) else (dimension.codes[0], dimension.codes[-1])
    return [dimension.value(code) for code in codes]


@dataclass(frozen=True)
class Space:
    dimensions: dict[str, Dimension]

    @property
    def size(self) -> float:
        return math.prod(dimension.size for dimension in self.dimensions.values())

    @property
    def is_grid(self) -> bool:
        return self.grid().keys() == self.dimensions.keys()

    def only(self, names: Container[str]) -> Space:
        return Space({name: dimension for name, dimension in self.dimensions.items() if name in names})

    def completed(self, point: Point) -> Point:
        """Return the point with the first value of each field that it leaves out."""
        return {name: ends(d)[0] for name, d in self.dimensions.items() if name not in point} | point

    def combinations(self, names: Container[str]) -> Iterator[Point]:
        """Yield points that cover each combination of these fields' values."""
        return self.only(names).points()

    def extremes(self, section: str) -> Iterator[Point]:
        """Yield points that cover each listed value and each bound in a section."""
        yield {}
        for name, dimension in self.dimensions.items():
            yield from ({name: value} for value in ends(dimension) if within(name, section))

    def matching(self, settings: dict[str, Any]) -> Iterator[Point]:
        """Yield the points that may have led to these settings."""
        for values in itertools.product(
            *(d.matches(lookup(settings, name)) for name, d in self.dimensions.items())
        ):
            yield dict(zip(self.dimensions, values, strict=True))

    def grid(self) -> dict[str, range]:
        """Return the codes of each dimension that a grid can visit."""
        return {name: d.codes for name, d in self.dimensions.items() if isinstance(d, _Listed)}

    def point(self, codes: dict[str, Any]) -> Point:
        return {name: dimension.value(codes[name]) for name, dimension in self.dimensions.items()}

    def codes(self, point: Point) -> dict[str, Any]:
        """Return each value's code, or None where it lies outside its dimension."""
        return {name: dimension.code(point[name]) for name, dimension in self.dimensions.items()}

    def points(self) -> Iterator[Point]:
        """Yield all points of a space that is a grid."""
        grid = self.grid()
        return (
            self.point(dict(zip(grid, codes, strict=True))) for codes in itertools.product(*grid.values())
        )

    def sample(self, random: Random) -> Point:
        return {name: d.value(d.draw(random)) for name, d in self.dimensions.items()}
