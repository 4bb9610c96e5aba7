"""Reads a sweep file's `space`."""

import itertools
import math
from collections.abc import Callable
from typing import Any

from hdcnn_core.errors import InputError
from sweeps.config.settings import Range
from sweeps.config.space import Choices, Dimension, Interval, Steps
from sweeps.config.validation import unknown_field, validate
from sweeps.dotted import canonical, within

Entry = list[Any] | dict[str, Any]


def swept_fields(space: Any, fields: list[str]) -> dict[str, Entry]:
    if not isinstance(space, dict):
        raise InputError("space: give dotted names with lists, as in {hierarchy.K: [5, 9]}, or leave it out")
    for name in space:
        if name not in fields:
            raise InputError(f"space.{name}: {unknown_field(str(name), fields)}")
    for inner, outer in itertools.permutations(space, 2):
        if within(inner, outer):
            raise InputError(f"space.{inner}: space.{outer} already sweeps it; keep one of the two")
    return {name: entry if isinstance(entry, list | dict) else [entry] for name, entry in space.items()}


def first_value(name: str, entry: Entry) -> Any:
    if isinstance(entry, dict):
        if not entry.keys() & Range.model_fields.keys():
            raise InputError(f"space.{name}: give a list or {{low, high}}, under a name like hierarchy.K")
        validate(Range, entry, f"space.{name}.")
        return entry["low"]
    if not entry:
        raise InputError(f"space.{name}: the list is empty; give at least one value")
    return entry[0]


def dimension(name: str, entry: Entry, checked: Callable[[Any], Any]) -> Dimension:
    if isinstance(entry, list):
        distinct: dict[str, Any] = {}
        for written in entry:
            value = checked(written)
            # A section keeps only the fields that were written: the others depend on the point's recipe.
            kept = {field: value.get(field) for field in written} if isinstance(value, dict) else value
            distinct.setdefault(canonical(kept), kept)
        return Choices(tuple(distinct.values()))
    span = Range.model_validate(entry)
    low, high = checked(entry["low"]), checked(entry["high"])
    if isinstance(low, bool | list) or name == "score.views":
        raise InputError(f"space.{name}: this field takes a list, not a range")
    whole = isinstance(low, int)  # the field's type decides, not how the bounds were written
    faults = {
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
