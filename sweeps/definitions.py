"""What a sweep's name stands for. Projects that share a home may use one name, and each keeps its own."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from hdcnn_core.errors import InputError
from hdcnn_core.paths import user_path
from sweeps.dotted import fingerprint
from sweeps.files import Folder
from sweeps.home import JOB_FOLDER
from sweeps.recipes import Recipes
from sweeps.settings import Data
from sweeps.store import Artifact

DEFINITION, PROJECTS = "sweep.json", "projects"
"""In the sweep's folder: the definition of the latest run, and that of each project's latest run."""
CLASSES_SHOWN = 3


class Definition(BaseModel):
    format: Literal[1] = 1
    written: dict[str, Any]
    recipes: Recipes
    data: list[tuple[Data, Artifact]]
    backbones: list[tuple[tuple[str, bool | str], Artifact | None]]
    folder: str | None = None
    """Of the sweep file. None for a job, whose folder is temporary, and before release 0.6."""
    run: int = 0
    """Counts the runs under this name."""

    @property
    def project(self) -> str:
        """Its folder, or else a name that follows from its data's sources and classes."""
        data = sorted((section.source, artifact.result["classes"]) for section, artifact in self.data)
        return self.folder or f"job-{fingerprint(data)[:8]}"

    @property
    def digests(self) -> frozenset[str]:
        return frozenset(artifact.digest for _, artifact in self.data)

    def describe(self) -> str:
        section, artifact = self.data[0]
        classes = artifact.result["classes"]
        names = ", ".join(map(repr, classes[:CLASSES_SHOWN])) + ", ..." * (len(classes) > CLASSES_SHOWN)
        return f"{self.project} (data.source {section.source!r}, with classes {names})"


def project_folder(sweep: str | Path) -> Path | None:
    """Return the folder of a sweep file, or the current one for a built-in sweep. None in a job."""
    path = user_path(sweep)
    folder = path.absolute().parent.resolve() if path.is_file() else Path.cwd()
    return None if JOB_FOLDER in folder.as_posix() else folder


def save_definition(kept: Folder, definition: Definition) -> None:
    """Make it the latest. A definition that cannot be read is replaced like any other."""
    runs = [0]
    for folder, name in _files(kept):
        try:
            runs += [earlier.run for earlier in filter(None, [folder.load(name, Definition)])]
        except InputError:
            continue
    definition = definition.model_copy(update={"run": 1 + max(runs)})
    (kept / PROJECTS).save(f"{fingerprint(definition.project)[:16]}.json", definition)
    kept.save(DEFINITION, definition)


def definitions(kept: Folder) -> list[Definition]:
    """Return each project's definition, from the latest run to the earliest."""
    latest, *others = (folder.load(name, Definition) for folder, name in _files(kept))
    ordered = [latest, *sorted(filter(None, others), key=lambda definition: -definition.run)]
    found: dict[str, Definition] = {}
    for definition in filter(None, ordered):
        found.setdefault(definition.project, definition)
    return list(found.values())


def definition_for(name: str, known: Sequence[Definition], project: str | Path | None) -> Definition:
    """Return the definition of this project, or else of the one that the current folder belongs to.

    Where that leaves several, the latest is taken if they all have the same data. Otherwise it is refused.
    """
    if project:
        named = (d for d in known if d.project in (str(project), str(user_path(project).resolve())))
        if found := next(named, None):
            return found
        raise _refusal(f"--project: {name} was not run from {project}", known)
    here = Path.cwd()
    folders = {Path(definition.folder): definition for definition in known if definition.folder}
    above = [folder for folder in folders if here.is_relative_to(folder)]
    near = (
        [max(above, key=lambda f: len(f.parts))] if above else [f for f in folders if f.is_relative_to(here)]
    )
    own = [folders[folder] for folder in near] or list(known)
    # A job may have been submitted from anywhere, so a later one may be this project's too.
    rivals = [d for d in known[: known.index(own[-1]) + 1] if d in own or not d.folder]
    if len({definition.digests for definition in rivals}) > 1:
        raise _refusal(f"{name}: several projects have a sweep of this name", known)
    folder = rivals[0].folder
    elsewhere = folder and Path(folder) != here and Path(folder).is_dir()
    if elsewhere and any((here / f"{name}{suffix}").is_file() for suffix in (".yaml", ".yml")):
        raise _refusal(f"{name}: the sweep file in this folder has not been run in this home; run it", known)
    return rivals[0]


def _files(kept: Folder) -> list[tuple[Folder, str]]:
    return [(kept, DEFINITION), *((kept / PROJECTS, name) for name in (kept / PROJECTS).names())]


def _refusal(cause: str, known: Sequence[Definition]) -> InputError:
    lines = [f"{cause}. To choose a project, give one of these:"]
    return InputError("\n".join(lines + [f"  --project {definition.describe()}" for definition in known]))
