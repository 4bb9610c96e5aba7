"""Writes the sweep file, and the schema that it points editors to."""

import json
import re
from pathlib import Path

import jinja2
from pydantic import ValidationError

from hdcnn_core.data.prepare import choose_classes
from hdcnn_core.errors import InputError
from hdcnn_core.paths import user_path
from sweeps.commands.schema import schema
from sweeps.config.search_settings import SearchSettings
from sweeps.engine.files import Folder
from sweeps.engine.home import Home
from sweeps.sources.downloads import opened

SCHEMA = "sweep.schema.json"
DEFAULT_BUDGET = "10m"


def init(
    source: str | Path,
    *,
    budget: str | float = DEFAULT_BUDGET,
    out: str | Path | None = None,
    home: str | Path | None = None,
) -> Path:
    """Write a sweep file that suits the data, as `hdsweep init` does, and return its path.

    Args:
        source: The data set, as `data.source` takes it.
        budget: The time that running the sweep may take, as in 90s, 10m or 2h, or in seconds.
        out: The file to write, which must not exist. The default is named after the data set.
        home: The home's folder or s3:// URI. The default is $HDSWEEP_HOME, or ~/.hdsweep.
    """
    try:
        seconds = SearchSettings.model_validate({"budget": budget}).budget
    except ValidationError:
        seconds = None
    if not seconds:
        raise InputError(f"--budget: {budget!r} is not allowed; give a time such as 90s, 10m, 1h30m or 2d")
    source = str(source)
    if source != "digits" and user_path(source).exists():
        source = str(user_path(source).resolve())  # so that the sweep runs from any folder
    path = user_path(out or f"{_name(Path(source).name.partition('.')[0])}.yaml")
    if path.is_symlink() or path.exists():
        raise InputError(f"{path}: already exists; name another file with --out")
    place = Home.open(home)
    text = _text(source, _name(path.stem), place, seconds)
    Folder.local(place.path).write(SCHEMA, json.dumps(schema()).encode())
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"{path}: cannot be made ({error.strerror}); name another file with --out") from None
    return path


def _text(source: str, name: str, home: Home, seconds: float) -> str:
    found = opened(source, home)
    choose_classes(found.classes, None)
    from sweeps.commands.init import choices  # torch takes seconds, and a mistake need not wait for it

    data = choices.survey(found)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["quoted"] = _quoted
    return environment.get_template("sweep.yaml.jinja").render(
        schema=(home.path / SCHEMA).as_uri(),
        name=name,
        source=source,
        data=data,
        choices=choices.choose(data, choices.affordable_operations(seconds)),
        budget=f"{seconds / 60:g}m" if seconds % 60 == 0 else f"{seconds:f}".rstrip("0").rstrip(".") + "s",
    )


def _name(stem: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "-", stem).strip("._-")[:100] or "sweep"


def _quoted(text: str) -> str:
    """Return a one-line YAML string. JSON's escapes would split a character above U+FFFF in two."""
    return '"' + re.sub(r'["\\]|[^ -~]', lambda match: _escaped(match[0]), text) + '"'


def _escaped(letter: str) -> str:
    if letter in '"\\':
        return f"\\{letter}"
    return letter if letter.isprintable() else letter.encode("unicode_escape").decode()
