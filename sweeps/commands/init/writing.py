"""Writes the sweep file, and the schema that it points editors to."""

import json
import re
from pathlib import Path

import jinja2

from hdcnn_core.data.prepare import choose_classes
from hdcnn_core.errors import InputError
from hdcnn_core.paths import user_path
from sweeps.commands.schema import schema
from sweeps.config.sweep import Sweep
from sweeps.engine.files import Folder
from sweeps.engine.home import Home
from sweeps.sources.downloads import opened

SCHEMA = "sweep.schema.json"


def init(source: str | Path, *, out: str | Path | None = None, home: str | Path | None = None) -> Path:
    """Write a sweep file that suits the data, as `hdsweep init` does, and return its path.

    Args:
        source: The data set, as `data.source` takes it.
        out: The file to write, which must not exist. The default is named after the data set.
        home: The home's folder or s3:// URI. The default is $HDSWEEP_HOME, or ~/.hdsweep.
    """
    source = str(source)
    if source != "digits" and user_path(source).exists():
        source = str(user_path(source).resolve())  # so that the sweep runs from any folder
    path = user_path(out or f"{_name(Path(source).name.partition('.')[0])}.yaml")
    if path.is_symlink() or path.exists():
        raise InputError(f"{path}: already exists; name another file with --out")
    place = Home.open(home)
    text = _text(source, _name(path.stem), place)
    Folder.local(place.path).write(SCHEMA, json.dumps(schema()).encode())
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"{path}: cannot be made ({error.strerror}); name another file with --out") from None
    return path


def _text(source: str, name: str, home: Home) -> str:
    found = opened(source, home)
    choose_classes(found.classes, None)
    from sweeps.commands.init import choices  # torch takes seconds, and a mistake need not wait for it

    data = choices.survey(found)
    chosen = choices.choose(data, choices.affordable_operations())
    rate = Sweep.parse({"name": name, "model": {"backbone": chosen.backbone}}).settings({}).base.lr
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
        choices=chosen,
        coarse_counts=choices.coarse_counts(len(data.counts)),
        rates=[rate / 2, rate, 2 * rate],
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
