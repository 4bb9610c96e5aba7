"""A sweep's stored definition. Projects that share a home may use one name, and each keeps its own."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from hdcnn_core.errors import InputError
from hdcnn_core.paths import user_path
from sweeps.config.recipes import Recipes
from sweeps.config.settings import Data
from sweeps.config.sweep import Sweep
from sweeps.config.sweep_file import SweepSource
from sweeps.dotted import fingerprint
from sweeps.engine.files import Folder
from sweeps.engine.home import JOB_FOLDER
from sweeps.engine.store import Artifact

DEFINITION, PROJECTS = "sweep.json", "projects"
"""In the sweep's folder: the definition of the latest run, and that of each project's latest run."""
CLASSES_SHOWN = 3


class Definition(BaseModel):
    format: Literal[1] = 1
    written: dict[str, Any]
    recipes: Recipes
    data: list[tuple[Data, Artifact]]
    backbones: list[tuple[tuple[str, bool | str], Artifact | None]]
    code: dict[str, str] = {}
    functions: dict[str, str] = {}
    folders: list[str] = []
    """Where its project is, as `project_folders` gives it. Empty for a job, and before release 0.6."""
    run: int = 0
    """Counts the runs under this name."""

    @property
    def project(self) -> str:
        """The project's id: its folder, or else a hash of its folders, or of its sources and classes."""
        if len(self.folders) == 1:
            return self.folders[0]
        data = sorted((section.source, artifact.result["classes"]) for section, artifact in self.data)
        return fingerprint(self.folders or data)[:8]

    @property
    def digests(self) -> frozenset[str]:
        return frozenset(artifact.digest for _, artifact in self.data)

    def describe(self) -> str:
        section, artifact = self.data[0]
        classes = artifact.result["classes"]
        names = ", ".join(map(repr, classes[:CLASSES_SHOWN])) + ", ..." * (len(classes) > CLASSES_SHOWN)
        places = f"{' and '.join(self.folders)}; " * (len(self.folders) > 1)
        return f"{self.project} ({places}data.source {section.source!r}, with classes {names})"


def project_folders(file: SweepSource, sweep: Sweep) -> list[str]:
    """Return the folder of a sweep's file, and the current one for relative data or no file.

    A job's folder is temporary, and is left out.
    """
    path = None if isinstance(file, Mapping) else user_path(file)
    folders = [path.absolute().parent.resolve()] if path and path.is_file() else []
    sources = (user_path(data.source) for data in sweep.data_sets())
    if not folders or any(not source.is_absolute() and source.exists() for source in sources):
        folders.append(Path.cwd())
    return [str(folder) for folder in dict.fromkeys(folders) if JOB_FOLDER not in folder.as_posix()]


def save_definition(sweep_folder: Folder, definition: Definition) -> None:
    """Save the definition as the latest. One that cannot be read is overwritten."""
    earlier: list[Definition] = []
    for folder, name in _files(sweep_folder):
        with suppress(InputError):
            earlier += filter(None, [folder.load(name, Definition)])
    definition = definition.model_copy(update={"run": 1 + max((old.run for old in earlier), default=0)})
    # Release 0.5 kept only the latest, which may be another project's.
    unlisted = [old for old in earlier if not old.run and old.digests != definition.digests]
    for one in (*unlisted, definition):
        (sweep_folder / PROJECTS).save(f"{fingerprint(one.project)[:16]}.json", one)
    sweep_folder.save(DEFINITION, definition)


def definitions(sweep_folder: Folder) -> list[Definition]:
    """Return each project's definition, from the latest run to the earliest."""
    latest, *others = (folder.load(name, Definition) for folder, name in _files(sweep_folder))
    ordered = [latest, *sorted(filter(None, others), key=lambda definition: -definition.run)]
    found: dict[str, Definition] = {}
    for definition in filter(None, ordered):
        found.setdefault(definition.project, definition)
    return list(found.values())


def definition_for(name: str, known: Sequence[Definition], project: str | Path | None) -> Definition:
    """Return the definition of this project, or else of the one that the current folder belongs to.

    Where that leaves several, the latest is taken if they all have the same data. Otherwise it is refused.
    """
    if found := next((definition for definition in known if definition.project == str(project)), None):
        return found
    here = user_path(project or "").resolve()
    own = _nearest(known, here)
    if project and not own:
        raise _refusal(f"--project: {name} was not run from {project}", known)
    own = own or list(known)
    # A job may have been submitted from anywhere, so a later one may be this project's too.
    later = known[: known.index(own[-1]) + 1]
    rivals = own if project else [d for d in later if d in own or not d.folders]
    if len({definition.digests for definition in rivals}) > 1:
        raise _refusal(f"{name}: several projects have a sweep of this name", known)
    folders = list(map(Path, rivals[0].folders))
    elsewhere = here not in folders and any(folder.is_dir() for folder in folders)
    if elsewhere and any((here / f"{name}{suffix}").is_file() for suffix in (".yaml", ".yml")):
        raise _refusal(f"{name}: the sweep file in this folder has not been run in this home; run it", known)
    return rivals[0]


def _nearest(known: Sequence[Definition], here: Path) -> list[Definition]:
    """Return those of this very folder, or else those below it and in the nearest folder above it."""
    folders = {Path(folder) for definition in known for folder in definition.folders}
    above = [folder for folder in here.parents if folder in folders][:1]
    near = {here} if here in folders else {*above, *(f for f in folders if f.is_relative_to(here))}
    return [definition for definition in known if not near.isdisjoint(map(Path, definition.folders))]


def _files(sweep_folder: Folder) -> list[tuple[Folder, str]]:
    return [
        (sweep_folder, DEFINITION),
        *((sweep_folder / PROJECTS, name) for name in (sweep_folder / PROJECTS).names()),
    ]


def _refusal(cause: str, known: Sequence[Definition]) -> InputError:
    lines = [f"{cause}. To choose a project, give one of these:"]
    return InputError("\n".join(lines + [f"  --project {definition.describe()}" for definition in known]))
