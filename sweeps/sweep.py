"""A checked sweep: fixed settings, a space, and how to search it."""

import itertools
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from hdcnn_core.errors import InputError
from sweeps.dotted import assign, canonical, lookup, within
from sweeps.settings import MAX_TRIALS, Data, Range, SearchSettings, Settings, SweepFile
from sweeps.space import Choices, Dimension, Interval, Point, Space, Steps, ends
from sweeps.validation import field_names, unknown_field, validate

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")
DEFAULT_TRIALS = 50
MAX_DATA_SETS = 64


@dataclass(frozen=True)
class Sweep:
    name: str
    fixed: dict[str, Any]
    """Settings as they were written. A point's values are laid over them."""
    space: Space
    search: SearchSettings

    @classmethod
    def parse(cls, raw: dict[str, Any]) -> Self:
        """Check a sweep file's content, down to every listed value, without reading any data."""
        swept = _swept_fields(raw.get("space", {}))
        first = {name: _first_value(name, entry) for name, entry in swept.items()}
        file = validate(SweepFile, _laid_over(raw, first))
        if not NAME.fullmatch(file.name):
            raise InputError(
                f"name: {file.name!r} is not allowed; set name to at most 100 letters, digits, "
                "'.', '_' and '-', starting with a letter or digit"
            )
        for name, training in (("base", file.base), ("fine", file.fine)):
            if f"{name}.iterations" in swept:
                both = f"{name}.epochs" in swept
            else:
                both = bool(training.iterations) and "epochs" in training.model_fields_set
            if both:
                raise InputError(f"{name}.epochs: {name}.iterations sets the length too; keep one of the two")
        fixed = {name: value for name, value in raw.items() if name in Settings.model_fields}

        def checked(name: str, value: Any) -> Any:
            settings = validate(Settings, _laid_over(fixed, {**first, name: value}), "space.")
            return lookup(settings.model_dump(mode="json"), name)

        space = Space(
            {name: _dimension(name, entry, partial(checked, name)) for name, entry in swept.items()}
        )
        sweep = cls(file.name, fixed, space, file.search)
        sweep._check_size()
        return sweep

    @property
    def sampler(self) -> str:
        listed = all(isinstance(dimension, Choices) for dimension in self.space.dimensions.values())
        return self.search.sampler or ("grid" if listed else "tpe")

    @property
    def budget(self) -> int:
        """How many trials the finished sweep has."""
        default = self.space.size if self.sampler == "grid" else DEFAULT_TRIALS
        return int(min(self.search.trials or default, self.space.size))

    def settings(self, point: Point) -> Settings:
        """The fields that `point` leaves out take the first value of their dimension."""
        rest = {name: ends(d)[0] for name, d in self.space.dimensions.items() if name not in point}
        return Settings.model_validate(_laid_over(self.fixed, rest | point))

    def point_of(self, settings: Settings) -> Point | None:
        """The point of this sweep that gives exactly these settings, if there is one."""
        tree = settings.model_dump(mode="json")
        point = {name: lookup(tree, name) for name in self.space.dimensions}
        inside = None not in self.space.codes(point).values()
        return point if inside and self.settings(point) == settings else None

    def data_sets(self) -> list[Data]:
        return [self.settings(point).data for point in self._within("data").points()]

    def largest_K(self) -> int:
        swept = self._within("hierarchy").dimensions
        points = [{}, *({name: value} for name, dimension in swept.items() for value in ends(dimension))]
        return max(self.settings(point).hierarchy.K for point in points)

    def _within(self, section: str) -> Space:
        return Space({name: d for name, d in self.space.dimensions.items() if within(name, section)})

    def _check_size(self) -> None:
        if self.sampler == "grid":
            for name in self.space.dimensions.keys() - self.space.grid().keys():
                raise InputError(
                    f"space.{name}: a grid needs a step here; add one, or use search.sampler: tpe"
                )
            if self.space.size > MAX_TRIALS:
                raise InputError(
                    f"space: this grid has {self.space.size:,} points, and the limit is {MAX_TRIALS:,}; "
                    "shrink it, or set search.sampler to random or tpe"
                )
        if self._within("data").size > MAX_DATA_SETS:
            raise InputError(f"space: the data fields give over {MAX_DATA_SETS} data sets; list fewer values")


def _laid_over(tree: dict[str, Any], point: Point) -> dict[str, Any]:
    for name, value in point.items():
        tree = assign(tree, name, value)
    return tree


def _swept_fields(space: Any) -> dict[str, Any]:
    if not isinstance(space, dict):
        raise InputError("space: give dotted names with lists, as in {hierarchy.K: [5, 9]}, or leave it out")
    known = list(field_names(Settings))
    for name in space:
        if name not in known:
            raise InputError(f"space.{name}: {unknown_field(str(name), known)}")
    for inner, outer in itertools.permutations(space, 2):
        if within(inner, outer):
            raise InputError(f"space.{inner}: space.{outer} already sweeps it; keep one of the two")
    return {name: entry if isinstance(entry, list | dict) else [entry] for name, entry in space.items()}


def _first_value(name: str, entry: list[Any] | dict[str, Any]) -> Any:
    if isinstance(entry, dict):
        if not entry.keys() & Range.model_fields.keys():
            raise InputError(f"space.{name}: give a list or {{low, high}}, under a name like hierarchy.K")
        validate(Range, entry, f"space.{name}.")
        return entry["low"]
    if not entry:
        raise InputError(f"space.{name}: the list is empty; give at least one value")
    return entry[0]


def _dimension(name: str, entry: list[Any] | dict[str, Any], checked: Callable[[Any], Any]) -> Dimension:
    if isinstance(entry, list):
        return Choices(tuple({canonical(value): value for value in map(checked, entry)}.values()))
    span = Range.model_validate(entry)
    low, high = checked(entry["low"]), checked(entry["high"])
    whole = isinstance(low, int)  # the field's type decides, not how the bounds were written
    faults = {
        "this field takes a list, not a range": isinstance(low, bool) or name == "score.views",
        "low must be below high": low >= high,
        "log needs a low above 0": span.log and low <= 0,
        "give log or step, not both": span.log and span.step,
        "this field is a whole number, so step must be one too": whole and (span.step or 1) % 1,
        "this range has over a billion steps; make step larger": (whole or span.step)
        and (high - low) / (span.step or 1) > 1e9,
    }
    for remedy in filter(faults.get, faults):
        raise InputError(f"space.{name}: {remedy}")
    if span.step:
        count = math.floor((high - low) / span.step + 1e-9) + 1
        return Steps(range(count), low, int(span.step) if whole else span.step)
    return Steps(range(low, high + 1), log=span.log) if whole else Interval(low, high, span.log)
