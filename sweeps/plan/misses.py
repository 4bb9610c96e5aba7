"""Why a stored stage cannot be reused: the fields in which it differs from the one that is wanted."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from hdcnn_core.errors import InputError
from sweeps.dotted import flatten
from sweeps.engine.store import Artifact, Request, Store, stage_of
from sweeps.plan.dry_runner import Missing

COMPARED, EXPLAINED = 300, 20
"""For each kind of stage, the most that are read from the store, and the most misses that are explained."""
NAMES = {
    r"training\.|(?=held_out|warm_classifier)": "{stage}.",
    r"variation\.|(?=flip$)": "augment.",
    r"(?=shared$|init$)": "model.",
    r"code$": "model.backbone (its source)",
    r"(?=K$|gamma|max_size)": "hierarchy.",
    r"given$|groups$": "hierarchy.groups",
    r"consistency$": "finetune.lambda",
    r"options\.": "compression.",
    r"(?=beta|confidence|mixture)": "gating.",
    r"(?=views)": "score.",
    r"source_digest$": "data.source (its content)",
    r"(?=per_class|size$|group$|resize$)": "data.",
    r"data_version$": "data.version",
    r"weights$": "model.pretrained",
    r"(?=backbone$)": "model.",
}
"""From the start of a field's name in a spec to that in a sweep file."""


@dataclass(frozen=True)
class Change:
    field: str
    stored: Any
    wanted: Any


@dataclass(frozen=True)
class Miss:
    stage: str
    changes: list[Change]
    """The differences from the most similar stored stage. If there are none, it has lost a file."""


def misses(missing: Iterable[Missing], store: Store) -> list[Miss]:
    """Explain the first stages of the pipeline that miss the store, once for each set of fields."""
    wanted: dict[str, list[Request]] = {}
    for stage in missing:
        if not stage.after:
            wanted.setdefault(stage.request.stage.name, []).append(stage.request)
    found: dict[tuple[str, ...], Miss] = {}
    own = store.pins.names()
    names = [*own, *sorted(set((store.root / "manifests").names()).difference(own))]
    for kind, requests in wanted.items():
        stored = list(_manifests(store, [name for name in names if stage_of(name) == kind][:COMPARED], own))
        for request in requests[:EXPLAINED]:
            if rivals := [_changes(request, old) for old in stored if _related(request, old, own)]:
                changes = min(rivals, key=len)
                found.setdefault((kind, *(change.field for change in changes)), Miss(kind, changes))
    return list(found.values())


def _manifests(store: Store, names: list[str], own: list[str]) -> Iterator[Artifact]:
    for name in names:
        try:
            if artifact := (store.pins if name in own else store.root / "manifests").load(name, Artifact):
                yield artifact
        except InputError:
            continue  # a run would not look at it


def _related(request: Request, old: Artifact, own: list[str]) -> bool:
    """True if a user might have expected the stored stage to be reused."""
    if request.stage.name in ("data", "backbone"):
        same = old.spec.get("source_digest", 0) == getattr(request.stage, "source_digest", 1)
        return same or f"{old.key}.json" in own
    if request.stage.name == "base":  # another backbone's weights, or a ZCA, are settings too
        return old.inputs["data"] == request.inputs["data"]
    return old.inputs == request.inputs


def _changes(request: Request, old: Artifact) -> list[Change]:
    spec = request.stage
    before: dict[str, Any] = {"version": int(old.key.split("-")[1]), "model.zca": "zca" in old.inputs}
    now: dict[str, Any] = {"version": spec.version, "model.zca": "zca" in request.inputs}
    before["weights"], now["weights"] = old.inputs.get("backbone"), request.inputs.get("backbone")
    before["its source"], now["its source"] = list(old.code.values()), list(request.code.values())
    try:  # an older manifest lacks the newer fields
        before |= flatten(type(spec).model_validate(old.spec).model_dump(mode="json"))
    except ValidationError:
        before |= flatten(old.spec)
    now |= flatten(spec.model_dump(mode="json"))
    differing = (name for name in now | before if before.get(name) != now.get(name))
    return [Change(_name(name, spec.name), before.get(name), now.get(name)) for name in differing]


def _name(name: str, stage: str) -> str:
    if name == "classes":
        return "data.classes" if stage == "data" else "its classes"
    for start, written in NAMES.items():
        if match := re.match(start, name):
            return written.format(stage="base" if stage == "screen" else stage) + name[match.end() :]
    return name
