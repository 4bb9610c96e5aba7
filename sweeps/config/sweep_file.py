"""Reads a sweep from YAML or a dict, and applies KEY=VALUE overrides."""

import inspect
import re
import reprlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python
from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from hdcnn_core.errors import InputError, suggestion
from hdcnn_core.paths import user_path
from hdcnn_core.text import as_text
from sweeps.config.lengths import check_lengths, lengths_in
from sweeps.config.recipes import without_length
from sweeps.config.settings import LENGTHS
from sweeps.config.space import HEAD
from sweeps.config.steps import stepped_fields
from sweeps.config.sweep import Sweep
from sweeps.config.yaml_limits import MAX_DEPTH, check_limits
from sweeps.dotted import assign, within

BUILT_IN = {path.stem: path for path in sorted((Path(__file__).parents[1] / "builtin").glob("*.yaml"))}
MAX_BYTES = 2**20
LISTS = ("classes", "groups", "decay_at", "scales", "head")
"""Fields of which a list is one value."""


type SweepSource = str | Path | Mapping[str, Any]
"""A sweep file, the name of a built-in sweep, or the content of a sweep file."""


def load_sweep(sweep: SweepSource, overrides: Sequence[str] = ()) -> Sweep:
    raw = _from_mapping(sweep) if isinstance(sweep, Mapping) else _from_file(sweep)
    for override in overrides:
        raw = _override(raw, override)
    parsed = Sweep.parse(raw)
    check_lengths(raw)  # not in `parse`, which must open all that an earlier release stored
    return parsed


def _from_mapping(content: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy in plain JSON types, as it will be stored."""

    def plain(value: Any) -> Any:
        if isinstance(value, type) or inspect.isfunction(value):
            if value.__module__ == "__main__" or "<" in value.__qualname__:
                raise InputError(
                    f"{value.__name__}: workers must import it; define it at the top of a module"
                )
            return f"{value.__module__}:{value.__qualname__}"
        if hasattr(value, "tolist"):
            return value.tolist()
        if isinstance(value, Mapping | range):
            return dict(value) if isinstance(value, Mapping) else list(value)
        raise InputError(f"{reprlib.repr(value)}: a sweep holds only numbers, text, paths, lists and dicts")

    try:
        raw: dict[str, Any] = to_jsonable_python(content, fallback=plain)
    except ValueError as error:
        raise InputError(f"the sweep cannot be read ({error}); give plain lists and dicts") from None
    return raw


def _from_file(sweep: str | Path) -> dict[str, Any]:
    path = user_path(sweep)
    if not path.is_file():
        if str(sweep) not in BUILT_IN:
            remedy = suggestion(str(sweep), BUILT_IN)
            raise InputError(f"{sweep}: no such file or built-in sweep; give a YAML file, or {remedy}")
        path = BUILT_IN[str(sweep)]
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: is over 1 MiB; give a sweep file, and name data in its data.source")
    raw = _parse(as_text(path.read_bytes()), str(path))
    if not isinstance(raw, dict):
        raise InputError(f"{path}: holds no fields; write lines like 'data: {{source: digits}}'")
    return {"name": path.stem, **raw}


def _parse(content: str, origin: str) -> Any:
    """Parse YAML 1.2, in which 1e-3 is a number, no is text, and a repeated key is an error."""
    try:
        check_limits(YAML(typ="safe", pure=True).parse(content), origin)
        return YAML(typ="safe", pure=True).load(content)
    except MarkedYAMLError as error:
        where = f"{origin}, line {error.problem_mark.line + 1}"
        if isinstance(error, DuplicateKeyError):
            key = re.sub(r"^found duplicate key (.*?) with value.*", r"\1", error.problem, flags=re.DOTALL)
            raise InputError(f"{where}: duplicate key {key}; keep one of the two") from None
        raise InputError(f"{where}: {error.problem}; correct the YAML, with plain spaces only") from None
    except (YAMLError, ValueError) as error:
        raise InputError(f"{origin}: {str(error).splitlines()[0]}; save it as YAML in UTF-8") from None
    except (TypeError, LookupError, AssertionError) as error:  # ruamel does not wrap these
        raise InputError(f"{origin}: cannot be read ({error!r}); use plain keys, and no tags") from None


def _override(raw: dict[str, Any], override: str) -> dict[str, Any]:
    name, equals, written = override.partition("=")
    if len(override) > MAX_BYTES or name.count(".") >= MAX_DEPTH:
        raise InputError(
            f"{override[:40]}...: an override may have {MAX_BYTES:,} characters, "
            f"and {MAX_DEPTH} parts in its name; shorten it"
        )
    if not (name and equals):
        raise InputError(f"{override}: write an override as KEY=VALUE, such as base.epochs=3")
    # A name or a path is text, whatever YAML would make of it.
    value = written if name in ("name", "data.source") else _parse(written, name)
    space = raw.get("space", {})
    if name in stepped_fields(raw.get("steps")):
        raise InputError(f"{name}: the sweep's steps set it, so this would change nothing; edit them instead")
    if name in ("space", "variants", "steps") or not isinstance(space, dict):
        return raw | {name: value}
    target, field = name.removeprefix("space."), name.partition(".")[2]
    section = target.partition(".")[0]
    if not (isinstance(value, list) and None in value):  # a null among iterations means the file's epochs
        raw = without_length(raw, target, value)
    lengths = lengths_in({target: value}, section)
    replaced = [f"{section}.{other}" for other in LENGTHS if lengths and other not in lengths]
    listed = isinstance(value, list) and name in space and field not in LISTS
    heads = name == HEAD and isinstance(value, list) and any(isinstance(head, list) for head in value)
    space = {swept: entry for swept, entry in space.items() if swept not in replaced}
    if name.startswith("space.") or listed or heads:
        return raw | {"space": space | {target: value}}
    for swept, entry in space.items():
        if (
            name != swept
            and within(name, swept)
            and not _all_leave_out(entry, LENGTHS if lengths else [field])
        ):
            raise InputError(f"{name}: the sweep varies {swept} as a whole; set {swept} or space.{swept}")
    pinned = [f"{name}.{field}" for field in value] if isinstance(value, dict) else [name]
    still_swept = {
        swept: entry
        for swept, entry in space.items()
        if swept != name and not any(within(swept, field) for field in pinned)
    }
    return assign(raw | {"space": still_swept}, name, value)


def _all_leave_out(entry: Any, fields: Sequence[str]) -> bool:
    """True if no listed value of a section sets any of these fields."""
    return isinstance(entry, list) and all(
        isinstance(value, dict) and value.keys().isdisjoint(fields) for value in entry
    )
