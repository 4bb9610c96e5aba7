"""The images and weights that MLflow still holds of deleted sweeps: their reports and models.

The runs stay, with their parameters, metrics, notes and tables.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyarrow import fs

from sweeps.commands.gc.entries import Entry, files, folder_names, folders
from sweeps.commands.gc.leftovers import is_running
from sweeps.dotted import fingerprint
from sweeps.engine.home import Home
from sweeps.report.page import PAGE
from sweeps.tracking.models import MODEL_URI
from sweeps.tracking.relocation import ARTIFACTS, DATABASE_FILE, HOME
from sweeps.tracking.store import (
    DATABASE,
    all_pages,
    cause_of,
    configured_uri,
    home_artifacts,
    home_database,
    open_client,
    probe,
    without_secrets,
)
from sweeps.tracking.tracker import SWEEP

if TYPE_CHECKING:
    from mlflow import MlflowClient

KIND = "mlflow"


@dataclass(frozen=True)
class MLflowEntry(Entry):
    """One deleted sweep's reports and models, with their files in `mlartifacts/NAME`."""

    home: Home
    client: MlflowClient
    models: list[str]
    """Those that are not marked as deleted yet."""
    erased: list[str]
    """Those of a deleted experiment. Restoring it would bring them back, if they were only marked."""
    tagged_runs: list[str]
    """The runs whose tag names one of the models."""
    parts: list[Entry]

    def remove(self) -> bool:
        """Delete the models in MLflow before their files, so that nothing listed points at nothing."""
        if not _is_deleted(self.home, self.name):
            return False
        for run in self.tagged_runs:
            self.client.delete_tag(run, MODEL_URI)
        for model in self.models:
            self.client.delete_logged_model(model)
        for model in self.erased:
            self.client._tracking_client.store._hard_delete_logged_model(model)  # as `mlflow gc` does
        return all(part.remove() for part in self.parts)


@dataclass
class Findings:
    entries: list[Entry] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What cannot be freed, why, and what the user can do."""
    listed: set[str] = field(default_factory=set)
    """The ids of the runs and models that a database knows."""


def find_in_mlflow(home: Home) -> Findings:
    """Look in the home's own database, and in the store that MLFLOW_TRACKING_URI names."""
    found, root = Findings(), home.root / ARTIFACTS
    deleted = [name for name in folder_names(root) if _is_deleted(home, name)]
    uris = [home_database(home)] if deleted and home.root.size(DATABASE_FILE) else []
    for uri in dict.fromkeys([*uris, *filter(None, [configured_uri(home)])]):
        try:
            probe(client := open_client(home, uri))
            experiments = list(all_pages(partial(client.search_experiments, _active_and_deleted())))
            inside = {e.experiment_id: name for e in experiments if (name := _folder_name(home, e))}
            outside = [e for e in experiments if e.experiment_id not in inside]
            found.notes += _stored_elsewhere(home, client, outside)
        except Exception as error:  # the stages can be freed all the same
            found.notes.append(f"MLflow's runs and models, since {cause_of(error, uri)}")
            continue
        for experiment, name in inside.items() if DATABASE.match(uri) else ():
            if _is_deleted(home, name):
                _add(found, home, client, experiment, name)
    found.notes += [
        f"{root / name}: no MLflow database in use lists its files; delete them unless they are registered"
        for name in deleted
        if any(part.size and owner not in found.listed for owner, part in _parts(home, name))
    ]
    return found


def _add(found: Findings, home: Home, client: MlflowClient, experiment: str, name: str) -> None:
    """Add what can be freed of one deleted sweep's experiment, and a note for what must stay."""
    runs = {run.info.run_id: run for run in _runs(client, experiment)}
    models = {model.model_id: model for model in _models(client, experiment)}
    found.listed |= {*runs, *models}
    ours = {run_id for run_id, run in runs.items() if run.data.tags.get(HOME) == fingerprint(str(home))}
    needed = runs.keys() - ours
    if needed:
        found.notes.append(f"{name}: {len(needed)} MLflow run(s) are not this home's, and keep what they use")
    for version, references in _registered(client):
        if used := {some_id for some_id in (*runs, *models) if some_id in references}:
            found.notes.append(f"{name}: {version} is registered; delete that version in MLflow to free it")
            needed |= used
    for run_id in needed & runs.keys():
        needed |= _models_used(runs[run_id])
    needed |= {model_id for model_id, model in models.items() if model.source_run_id not in ours}
    free = (ours | models.keys()) - needed
    if parts := [part for owner, part in _parts(home, name) if owner in free]:
        active = free.intersection(models).difference(_deleted_models(client))
        is_deleted = client.get_experiment(experiment).lifecycle_stage != "active"
        uris = {models[model_id].model_uri for model_id in free.intersection(models)}
        live = (run for run in runs.values() if run.info.lifecycle_stage == "active")
        found.entries.append(
            MLflowEntry(
                kind=KIND,
                folder=home.root / ARTIFACTS,
                name=name,
                size=_freed_bytes(parts),
                changed=max(part.changed for part in parts),
                is_folder=True,
                home=home,
                client=client,
                models=sorted(active),
                erased=sorted(free.intersection(models)) if is_deleted else [],
                tagged_runs=[run.info.run_id for run in live if run.data.tags.get(MODEL_URI) in uris],
                parts=parts,
            )
        )


def _stored_elsewhere(home: Home, client: MlflowClient, experiments: list[Any]) -> list[str]:
    """Name the deleted sweeps of this home among these experiments, such as a tracking server's."""
    ids = [experiment.experiment_id for experiment in experiments]
    parents = f"tags.`{HOME}` = '{fingerprint(str(home))}' AND tags.`{SWEEP}` != ''"
    ours = {run.info.experiment_id for run in all_pages(partial(client.search_runs, ids, parents))}
    return [
        f"{experiment.name}: its reports and models are in {without_secrets(experiment.artifact_location)}, "
        "outside this home; delete its runs and models in MLflow, and run `mlflow gc` on that store"
        for experiment in experiments
        if experiment.experiment_id in ours and _is_deleted(home, experiment.name)
    ]


def _folder_name(home: Home, experiment: Any) -> str | None:
    """Return the name of the experiment's folder, if that lies in the home. A rename leaves it as it is."""
    folder, _, name = str(experiment.artifact_location).rpartition("/")
    return name if folder == home_artifacts(home) else None


def _is_deleted(home: Home, name: str) -> bool:
    gone = home.root.system.get_file_info(home.sweep_folder(name).path).type == fs.FileType.NotFound
    return gone and not is_running(home, name)


def _parts(home: Home, name: str) -> list[tuple[str, Entry]]:
    """Return each run's report and each model's folder, with the id of that run or model."""
    folder = home.root / ARTIFACTS / name
    found = [(part.name, part) for part in folders(KIND, folder / "models", "m-[0-9a-f]{32}")]
    for run in folder_names(folder):
        found += [(run, part) for part in files(KIND, folder / run / "artifacts", re.escape(PAGE))]
    return [(owner, part) for owner, part in found if not Path(part.path).is_symlink()]


def _freed_bytes(parts: list[Entry]) -> int:
    """Return the bytes that deleting these frees. A hard-linked file counts once, if all its links go."""
    if not (parts and parts[0].folder.is_local):
        return sum(part.size for part in parts)
    paths = (path for part in parts for path in (Path(part.path), *Path(part.path).rglob("*")))
    stats = [path.lstat() for path in paths if not path.is_dir()]
    links = Counter(stat.st_ino for stat in stats)
    return sum({stat.st_ino: stat.st_size for stat in stats if links[stat.st_ino] == stat.st_nlink}.values())


def _registered(client: MlflowClient) -> Iterator[tuple[str, str]]:
    """Yield each registered version's URI, and a text with the ids of the run and model that it uses."""
    for version in all_pages(client.search_model_versions):
        location = client.get_model_version_download_uri(version.name, version.version)
        yield f"models:/{version.name}/{version.version}", f"{version.source} {version.run_id} {location}"


def _models_used(run: Any) -> set[str]:
    used = [
        *(run.inputs.model_inputs if run.inputs else ()),
        *(run.outputs.model_outputs if run.outputs else ()),
    ]
    return {model.model_id for model in used}


def _runs(client: MlflowClient, experiment: str) -> list[Any]:
    return list(all_pages(partial(client.search_runs, [experiment], run_view_type=_active_and_deleted())))


def _models(client: MlflowClient, experiment: str) -> list[Any]:
    """Return the experiment's models, including those marked as deleted, whose files still exist."""
    store = client._tracking_client.store
    marked = (store.get_logged_model(model, allow_deleted=True) for model in _deleted_models(client))
    active = all_pages(partial(client.search_logged_models, [experiment]))
    return [*active, *(model for model in marked if model.experiment_id == experiment)]


def _active_and_deleted() -> int:
    from mlflow.entities import ViewType  # only after `open_client` has stopped telemetry

    return int(ViewType.ALL)


def _deleted_models(client: MlflowClient) -> list[str]:
    """Return the ids of deleted models. The client cannot list them, so this does as `mlflow gc` does."""
    return list(client._tracking_client.store._get_deleted_logged_models())
