"""What a sweep's folder says about the defaults and the data that the sweep was last run with."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from hdcnn_core.errors import InputError
from sweeps.engine.files import Folder
from sweeps.engine.store import Artifact


class LastRun(BaseModel):
    """The part of `sweep.json` that is needed before the sweep is opened."""

    recipes: dict[str, Any]
    data: list[tuple[Any, Artifact]]


class _Record(BaseModel):
    settings: dict[str, Any]


def last_run(sweep: Folder) -> LastRun | None:
    """Return None if `sweep.json` is missing or damaged. A run writes it anew."""
    return next(_readable(sweep, ["sweep.json"], LastRun), None)


def data_versions(sweep: Folder) -> set[int]:
    """Return each `data.version` in the sweep's data stages and records, and 0 if release 0.1 wrote any."""
    pins, trials = sweep / "pins", sweep / "trials"
    stages = _readable(pins, [name for name in pins.names() if name.startswith("data-")], Artifact)
    records = (record.settings for record in _readable(trials, trials.names(), _Record))
    # Every later release writes the fields `parts` and `compression`.
    return {
        *(stage.spec.get("data_version", 1) if "parts" in stage.model_fields_set else 0 for stage in stages),
        *(settings["data"].get("version", 1) if "compression" in settings else 0 for settings in records),
    }


def _readable[M: BaseModel](folder: Folder, names: list[str], model: type[M]) -> Iterator[M]:
    for name in names:
        try:
            if found := folder.load(name, model):
                yield found
        except InputError:
            continue  # whatever needs this file reports it
