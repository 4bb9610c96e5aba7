"""A sweep file's `steps`: lines of steps, each of which lists changes to try on the best trial so far."""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from hdcnn_core.errors import InputError
from sweeps.config.space import Choices, Point, Space
from sweeps.config.validation import unknown_field
from sweeps.dotted import WHOLE, canonical, lookup, within

Step = tuple[Point, ...]
"""Its candidates. Each has only the fields that it changes."""
Line = tuple[Step, ...]
Written = dict[str, dict[str, list[dict[str, Any]] | None] | None]
"""The candidates by the names of their line and step. An override can remove either with null."""
SAME_IN_ALL = ("data", "recipe", "study")


@dataclass(frozen=True)
class StepSpace(Space):
    """A point takes one candidate of a line's first step, and at most one of each later step.

    It has only the fields that those change. The dimensions list the values, and cannot be combined freely.
    """

    lines: tuple[Line, ...]

    @classmethod
    def parse(
        cls, written: Written, fields: list[str], resolved: Callable[[Point, str], dict[str, Any]]
    ) -> Self:
        """`resolved` checks a point, and returns its settings. Its second argument starts any message."""
        lines = []
        for line_name, steps in written.items():
            line: list[Step] = []
            for step_name, candidates in (steps or {}).items():
                where, step = f"steps.{line_name}.{step_name}.", []
                for changes in map(_leaves, candidates or ()):
                    _check_names(changes, fields, where)
                    tree = resolved(changed(line[0][0] if line else {}, changes), where)
                    step.append({name: lookup(tree, name) for name in changes})
                line += [tuple(step)] * bool(step)
            lines += [tuple(line)] * bool(line)
        if not lines:
            raise InputError("steps: none has a candidate; list some, or leave it out")
        values: dict[str, dict[str, Any]] = {}
        for changes in (changes for line in lines for step in line for changes in step):
            for name, value in changes.items():
                values.setdefault(name, {})[canonical(value)] = value
        return cls({name: Choices(tuple(found.values())) for name, found in values.items()}, tuple(lines))

    def completed(self, point: Point) -> Point:
        return point or self.lines[0][0][0]

    def combinations(self, names: Container[str]) -> Iterator[Point]:
        for first, *later in self.lines:
            yield from first
            for changes in (changes for step in later for changes in step):
                starts = first if any(name in names for name in changes) else first[:1]
                yield from (changed(start, changes) for start in starts)

    def extremes(self, section: str) -> Iterator[Point]:
        return self.combinations(())

    def matching(self, settings: dict[str, Any]) -> Iterator[Point]:
        def before(steps: Sequence[Step], later: Point) -> Iterator[Point]:
            """Go backwards, since a field's last value is the one that the settings must have."""
            *earlier, step = steps
            if earlier:
                yield from before(earlier, later)
            for changes in step:
                point = changed(changes, later)
                if all(lookup(settings, name) == value for name, value in point.items()):
                    yield from before(earlier, point) if earlier else [point]

        for line in self.lines:
            yield from before(line, {})


def changed(point: Point, changes: Point) -> Point:
    """Return the point with these changes. One replaces any section that holds it or that it holds."""
    kept = (name for name in point if not any(within(name, new) or within(new, name) for new in changes))
    return {name: point[name] for name in kept} | changes


def stepped_fields(written: Any) -> set[str]:
    """Return the fields that every line's first candidates set. `written` has not been checked yet."""
    with suppress(AttributeError, TypeError, StopIteration):
        firsts = [next(filter(None, steps.values())) for steps in written.values() if steps]
        return set.intersection(*(set(_leaves(changes)) for step in firsts for changes in step))
    return set()


def _leaves(changes: dict[str, Any], prefix: str = "") -> Point:
    found: Point = {}
    for name, value in changes.items():
        is_section = value and isinstance(value, dict) and str(name).rpartition(".")[2] not in WHOLE
        found |= _leaves(value, f"{prefix}{name}.") if is_section else {f"{prefix}{name}": value}
    return found


def _check_names(changes: Point, fields: list[str], where: str) -> None:
    if not changes:
        raise InputError(f"{where.removesuffix('.')}: a candidate is empty; give it a field to change")
    for name in changes:
        if name not in fields:
            raise InputError(f"{where}{name}: {unknown_field(name, fields)}")
        if name.partition(".")[0] in SAME_IN_ALL:
            raise InputError(f"{where}{name}: all steps must agree on it; set it outside steps")
