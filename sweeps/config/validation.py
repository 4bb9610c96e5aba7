"""Turns pydantic's errors into lines that name the field and the remedy."""

import reprlib
from collections.abc import Iterator, Sequence
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from hdcnn_core.errors import InputError, suggestion
from sweeps.config.settings import TRAINED

FORMS = {
    "data.classes": "a count, or a list of names such as [cat, dog]",
    "data.group": "a column, or for folders a regular expression on the path, or false",
    "model.pretrained": "true, false, or the path of a .safetensors file",
    "model.init": "he, or a standard deviation such as 0.05",
    "model.head": "the widths of at most 8 hidden layers, such as [4096, 256], or [] for none",
    "base.loss": "cross_entropy, hinge, or module:function",
    "augment.custom": "module:function",
    "search.sampler": "grid, random, tpe or nsga2; for greedy or screen, set study: fc",
    "search.per": "a list of swept fields, such as [model.backbone, data.source]",
    "search.early_stopping": "true, false, or fields such as {reduction: 3, grace: 0.1}",
    "hierarchy.groups": "cifar100, or the classes of each group, as in {pets: [cat, dog], birds: [hen, owl]}",
    "pq.layers": "each layer its s and k, or null, as in {conv3: {s: 3, k: 64}}",
    "score.scales": "a list of factors, such as [1, 1.5, 2]",
    "steps": "lines of steps that list changes, as in {line: {rate: [{base.lr: 0.01}, {base.lr: 0.1}]}}",
    "model.frozen": "true, false, or a number of blocks, which counts from the end if it is negative",
    "variants": "each a name and the fields it changes, as in {no-consistency: {finetune.lambda: 0}}",
} | {f"{stage}.decay_at": "a list of parts of the run, such as [0.5, 0.75]" for stage in TRAINED}
"""For the fields that take a list, a mapping or several kinds of value."""
UNSWEPT = ("search", "name", "controls", "resources", "report")


def validate[M: BaseModel](model: type[M], raw: Any, prefix: str = "") -> M:
    try:
        return model.model_validate(raw)
    except ValidationError as error:
        known = list(field_names(model))
        lines: dict[str, str] = {}
        for finding in error.errors():
            name = _field(finding, known)
            lines.setdefault(name, f"{(prefix + name).rstrip('.')}: {_remedy(finding, name, known)}")
        raise InputError("\n".join(lines.values())) from None


def field_names(model: type[BaseModel]) -> Iterator[str]:
    """Yield every dotted name, sections included."""
    for attribute, field in model.model_fields.items():
        yield (name := field.alias or attribute)
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from (f"{name}.{inner}" for inner in field_names(kind))


def unknown_field(name: str, known: Sequence[str]) -> str:
    """Suggest a field of that name in another section, or else the nearest name in its own."""
    section, _, last = name.rpartition(".")
    siblings = [other.rpartition(".")[2] for other in known if other.rpartition(".")[0] == section]
    elsewhere = [other for other in known if other.endswith(f".{last}")]
    if elsewhere and last.lower() not in map(str.lower, siblings):
        return f"no such field; did you mean {' or '.join(elsewhere)}?"
    remedy = suggestion(last, siblings, name.removesuffix(last)) if siblings else suggestion(name, known)
    return f"no such field; {remedy}"


def _field(finding: ErrorDetails, known: Sequence[str]) -> str:
    """Return pydantic's location, without the list positions and union members that it appends."""
    parts = [str(part) for part in finding["loc"]]
    if finding["type"] not in ("extra_forbidden", "invalid_key"):
        while parts and ".".join(parts) not in known:
            parts.pop()
    return ".".join(parts)


def _is_own_rule(kind: str, name: str) -> bool:
    """True if a validator of a user's study gave the message."""
    return kind in ("value_error", "assertion_error") and name.startswith("params")


def _remedy(finding: ErrorDetails, name: str, known: Sequence[str]) -> str:
    kind, given = finding["type"], finding["input"]
    if kind in ("extra_forbidden", "invalid_key"):
        if ":" in name:
            return "put a space after each colon"
        if name in known:
            return "dotted names are for space; here write {}: {{{}: ...}}".format(*name.split(".", 1))
        return unknown_field(name, known)
    if kind == "missing" and name not in FORMS:
        return "is missing; add it"
    if name in FORMS and not kind.endswith(("_than", "_equal")):
        remedy = f"give {FORMS[name]}"
    elif kind in ("model_type", "dict_type"):
        remedy = "give fields with values, as in {field: value}, or leave it out"
    elif kind.endswith("_parsing") and "," in str(given):
        remedy = f"write a decimal with a point, or sweep several values as space.{name}: [a, b]"
    elif isinstance(given, list | dict) and not name.startswith(UNSWEPT) and not _is_own_rule(kind, name):
        remedy = f"give one value, or sweep it as space.{name} with [a, b] or {{low: a, high: b}}"
    else:
        remedy = finding["msg"].removeprefix("Value error, ").replace("Input should be", "it must be")
        if isinstance(given, str) and given.lower() in ("none", "no", "off", "nil"):
            remedy += "; to give no value, write null"
        elif kind == "string_type":
            remedy += "; put it in quotes"
    return f"{'null' if given is None else reprlib.repr(given)} is not allowed; {remedy}"
