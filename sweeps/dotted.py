"""Nested settings addressed by dotted names, and the one text form of a value."""

import hashlib
import json
import re
from collections.abc import Collection, Mapping
from typing import Any

WHOLE = ("groups", "layers")
"""Fields whose mapping is one value, and not a section."""


def canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, allow_nan=False, ensure_ascii=False)


def fingerprint(value: Any) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()


def text(value: Any) -> str:
    """Return a value as one would write it in a sweep file."""
    return value if isinstance(value, str) else canonical(value)


def brief(value: Any) -> str:
    """Return a short form of a value, for a table or a label."""
    if isinstance(value, dict):
        return ",".join(f"{name}={brief(inner)}" for name, inner in value.items())
    return f"{value:.4g}" if isinstance(value, float) else text(value)


def short_names(names: Collection[str]) -> list[str]:
    """Shorten hierarchy.K to K: the paper's symbols need no section."""
    return [re.sub(r"^(hierarchy\.|gating\.|model\.(?=head$|backbone$))", "", name) for name in names]


def within(name: str, section: str) -> bool:
    return f"{name}.".startswith(f"{section}.")


def lookup(tree: Any, name: str) -> Any:
    """Return the value at `name`, or None if its section is None."""
    for part in name.split("."):
        tree = tree.get(part) if tree is not None else None
    return tree


def assign(tree: Any, name: str, value: Any) -> dict[str, Any]:
    """Return a copy of `tree` with `value` at `name`. A mapping is merged into the mapping that was there."""
    copy = dict(tree) if isinstance(tree, Mapping) else {}
    head, _, rest = name.partition(".")
    if rest:
        copy[head] = assign(copy.get(head), rest, value)
    elif isinstance(value, Mapping) and isinstance(copy.get(head), Mapping) and head not in WHOLE:
        copy[head] = {**copy[head], **value}
    else:
        copy[head] = value
    return copy


def assign_all(tree: dict[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    for name, value in values.items():
        tree = assign(tree, name, value)
    return tree


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    leaves: dict[str, Any] = {}
    for name, value in tree.items():
        leaves |= flatten(value, f"{prefix}{name}.") if isinstance(value, Mapping) else {prefix + name: value}
    return leaves
