"""A training's length is given as `epochs` or as `iterations`. The more specific setting decides."""

from collections.abc import Mapping
from typing import Any

from hdcnn_core.errors import InputError
from sweeps.config.settings import LENGTHS, TRAINED
from sweeps.dotted import assign_all


def lengths_in(values: Mapping[str, Any], section: str) -> set[str]:
    """Return which of `epochs` and `iterations` these values, by section or dotted name, give a section."""
    fields = whole if isinstance(whole := values.get(section), dict) else {}
    return {length for length in LENGTHS if fields.get(length) or values.get(f"{section}.{length}")}


def with_point(fixed: dict[str, Any], point: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fixed settings with a point's values laid over them.

    Iterations win over epochs, so a point that gives epochs removes the fixed iterations.
    """
    tree = assign_all(fixed, point)
    for section in TRAINED:
        if lengths_in(point, section) == {"epochs"}:
            tree[section] = {name: value for name, value in tree[section].items() if name != "iterations"}
    return tree


def check_lengths(written: dict[str, Any]) -> None:
    """Refuse a valid sweep file in which one place gives a section both epochs and iterations."""
    space = written.get("space", {})
    variants = [(f"variants.{name}.", changes) for name, changes in (written.get("variants") or {}).items()]
    for section in TRAINED:
        listed = [("space.", {section: value}) for value in space.get(section) or ()]
        for prefix, values in [("", written), ("space.", space), *listed, *variants]:
            if len(lengths_in(values, section)) > 1:
                raise InputError(
                    f"{prefix}{section}.epochs: {section}.iterations sets the length too; keep one of the two"
                )
