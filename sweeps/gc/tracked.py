"""What MLflow still holds of deleted sweeps: their runs, reports and models.

They are removed for good, as by `mlflow gc`. If they were only marked as deleted, a new sweep of the same
name would restore them with their experiment, and without their files.
"""

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyarrow import fs

from sweeps.dotted import fingerprint
from sweeps.gc.entries import Entry, folder_names, folders
from sweeps.gc.leftovers import is_running
from sweeps.home import Home
from sweeps.tracking import PARENT, SWEEP
from sweeps.tracking_relocation import ARTIFACTS, DATABASE_FILE, HOME
from sweeps.tracking_store import (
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

if TYPE_CHECKING:
    from mlflow import MlflowClient

KIND = "mlflow"


@dataclass(frozen=True)
class Tracked(Entry):
    """One deleted sweep's runs and models, with their folders in `mlartifacts/NAME`."""

    home: Home
    client: "MlflowClient"
    experiment: str
    runs: list[str]
    models: list[str]
    parts: list[Entry]

    def remove(self) -> bool:
        """Hide the rows, remove the files, and then the rows, so that a later `gc` can finish the job."""
        if not _is_deleted(self.home, self.name):
            return False
        client, store = self.client, _store(self.client)
        for model in set(self.models) - set(store._get_deleted_logged_models()):
            client.delete_logged_model(model)
        for run in self.runs:
            client.delete_run(run)
        if not all(part.remove() for part in self.parts):
            return False
        for model in self.models:
            store._hard_delete_logged_model(model)
        for run in self.runs:
            store._hard_delete_run(run)
        is_active = client.get_experiment(self.experiment).lifecycle_stage == "active"
        if is_active and not (_runs(client, self.experiment) or _models(client, self.experiment)):
            client.delete_experiment(self.experiment)
        for empty in (Path(self.path, "models"), Path(self.path)) if self.folder.is_local else ():
            with contextlib.suppress(OSError):
                empty.rmdir()
        return True


@dataclass
class Findings:
    entries: list[Entry] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What cannot be freed, why, and what the user can do."""
    listed: set[str] = field(default_factory=set)
    """The ids of the runs and models that a database knows."""


def tracked(home: Home) -> Findings:
    """Look in the home's own database, and in the store that MLFLOW_TRACKING_URI names."""
    found, root = Findings(), home.root / ARTIFACTS
    deleted = [name for name in folder_names(root) if _is_deleted(home, name)]
    uris = [home_database(home)] if deleted and home.root.size(DATABASE_FILE) else []
    for uri in dict.fromkeys([*uris, *filter(None, [configured_uri(home)])]):
        try:
            probe(client := open_client(home, uri))
            experiments = list(all_pages(partial(client.search_experiments, _any_stage())))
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
        if any(part.size and part.name not in found.listed for part in _parts(home, name))
    ]
    return found


def _add(found: Findings, home: Home, client: "MlflowClient", experiment: str, name: str) -> None:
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
    sources = {models[model_id].source_run_id for model_id in needed & models.keys()}
    needed |= sources
    # A parent stays as a row for its remaining children. Its files go, unless it is needed itself.
    parents = {runs[run_id].data.tags.get(PARENT) for run_id in needed & runs.keys()}
    free_runs, free_models = ours - needed, models.keys() - needed
    parts = [part for part in _parts(home, name) if part.name in free_runs | free_models]
    if parts or free_models or free_runs - parents:
        ended = [(runs[run].info.end_time or runs[run].info.start_time) / 1000 for run in free_runs]
        found.entries.append(
            Tracked(
                kind=KIND,
                folder=home.root / ARTIFACTS,
                name=name,
                size=_freed_bytes(parts),
                changed=max([part.changed for part in parts] or ended, default=0),
                is_folder=True,
                home=home,
                client=client,
                experiment=experiment,
                runs=sorted(free_runs - parents),
                models=sorted(free_models),
                parts=parts,
            )
        )


def _stored_elsewhere(home: Home, client: "MlflowClient", experiments: list[Any]) -> list[str]:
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
    gone = home.root.system.get_file_info(home.kept(name).path).type == fs.FileType.NotFound
    return gone and not is_running(home, name)


def _parts(home: Home, name: str) -> list[Entry]:
    """Return the folder of each run and of each model."""
    folder = home.root / ARTIFACTS / name
    found = folders(KIND, folder, "[0-9a-f]{32}") + folders(KIND, folder / "models", "m-[0-9a-f]{32}")
    return [part for part in found if not Path(part.path).is_symlink()]


def _freed_bytes(parts: list[Entry]) -> int:
    """A file with several hard links counts once, and only if all of them go."""
    if not (parts and parts[0].folder.is_local):
        return sum(part.size for part in parts)
    stats = [path.lstat() for part in parts for path in Path(part.path).rglob("*") if not path.is_dir()]
    links = Counter(stat.st_ino for stat in stats)
    return sum({stat.st_ino: stat.st_size for stat in stats if links[stat.st_ino] == stat.st_nlink}.values())


def _registered(client: "MlflowClient") -> Iterator[tuple[str, str]]:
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


def _runs(client: "MlflowClient", experiment: str) -> list[Any]:
    return list(all_pages(partial(client.search_runs, [experiment], run_view_type=_any_stage())))


def _models(client: "MlflowClient", experiment: str) -> list[Any]:
    """With those that are marked as deleted, whose files are still there."""
    store = _store(client)
    marked = (
        store.get_logged_model(model, allow_deleted=True) for model in store._get_deleted_logged_models()
    )
    active = all_pages(partial(client.search_logged_models, [experiment]))
    return [*active, *(model for model in marked if model.experiment_id == experiment)]


def _any_stage() -> int:
    from mlflow.entities import ViewType  # only after `open_client` has stopped telemetry

    return int(ViewType.ALL)


def _store(client: "MlflowClient") -> Any:
    """The client has no way to delete for good. `mlflow gc` calls these same methods of the store."""
    return client._tracking_client.store
