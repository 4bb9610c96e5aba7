"""Finds the garbage, and frees it in an order that is safe beside a sweep that starts meanwhile.

A sweep adopts a stage by reading its manifest and then pinning it. So manifests go first, after which
nothing more can be adopted. Files go once any adoption under way has had time to pin, and the pins have
been read again.
"""

import time
from collections.abc import Container, Iterable
from dataclasses import dataclass, replace
from itertools import filterfalse
from pathlib import Path

from hdcnn_core.errors import InputError
from sweeps.commands.gc.entries import DIGEST, KEY, Entry, files, folder_names
from sweeps.commands.gc.leftovers import leftovers, running_sweeps
from sweeps.commands.gc.mlflow_files import find_in_mlflow
from sweeps.commands.gc.references import References, load_or_refuse, references_of_sweeps
from sweeps.engine.feature_index import FEATURES
from sweeps.engine.home import Home
from sweeps.engine.store import Artifact

HOURS = 24.0
"""Anything newer may belong to a stage that is still being written."""
ADOPTION_SECONDS = 5


@dataclass(frozen=True)
class Garbage:
    entries: list[Entry]
    spared: list[Entry]
    """No sweep refers to them, but they are recent, or a running sweep may be writing them."""
    hours: float
    """What counted as recent."""
    running: list[str]
    notes: list[str]
    """What deleted sweeps have left in MLflow that cannot be freed, each with the reason."""

    @property
    def bytes(self) -> int:
        return sum(entry.size for entry in self.entries)


def gc(*, home: str | Path | None = None, free: bool = False, hours: float = HOURS) -> Garbage:
    """Return what no sweep refers to, as `hdsweep gc` does.

    Args:
        home: The home's folder or s3:// URI. The default is $HDSWEEP_HOME, or ~/.hdsweep.
        free: Delete it, and return what was deleted.
        hours: Keep whatever has changed within this many hours.
    """
    if not hours >= 0:
        raise InputError(f"--hours: {hours} is not allowed; give 0 or more")
    found = find(place := Home.open(home), hours)
    if not free:
        return found
    if manifests := remove_manifests(found):
        time.sleep(ADOPTION_SECONDS)
    return remove_rest(place, found, manifests)


def find(home: Home, hours: float, found_earlier: Container[str] = ()) -> Garbage:
    """List the garbage. `found_earlier` has the paths that were garbage before the manifests went."""
    in_mlflow = find_in_mlflow(home)  # first, since it may be slow, and the pins must be fresh
    if running := running_sweeps(home):
        hours = max(hours, HOURS)
    store, cutoff = home.root / "store", time.time() - 3600 * hours
    # A stage is written in this order too, so whatever refers to a listed file is listed after it.
    stored = files("files", store / "files", DIGEST)
    for extractor in folder_names(store / FEATURES):  # an index has its shard's name, and goes with it
        stored += files("files", store / FEATURES / extractor, DIGEST)
    manifests = files("stages", store / "manifests", rf"{KEY}\.json")
    needed, recent, known = references_of_sweeps(home), References(), References()
    unneeded = []
    for entry in manifests:
        if artifact := load_or_refuse(entry.folder, entry.name, Artifact):
            known.add(artifact)
            if artifact.key in needed.keys:
                needed.add(artifact)
                continue
            unneeded.append(entry)
            if entry.changed > cutoff:
                recent.add(artifact)
    unneeded += [entry for entry in stored if entry.name not in needed.digests]

    def is_spared(entry: Entry) -> bool:
        # A stage that takes days has shards of that age, and no manifest yet.
        under_way = bool(running) and entry.name not in known.digests and entry.path not in found_earlier
        return entry.changed > cutoff or (
            entry.kind == "files" and (under_way or entry.name in recent.digests)
        )

    entries = [*unneeded, *leftovers(home), *in_mlflow.entries]
    free, spared = list(filterfalse(is_spared, entries)), list(filter(is_spared, entries))
    return Garbage(free, spared, hours, running, in_mlflow.notes)


def remove_manifests(garbage: Garbage) -> list[Entry]:
    """Remove the garbage's manifests, so that no sweep can adopt their stages, and return them."""
    return _removed(entry for entry in garbage.entries if entry.kind == "stages")


def remove_rest(home: Home, garbage: Garbage, manifests: list[Entry]) -> Garbage:
    """Remove the rest of the garbage, unless it has since come into use."""
    before = {entry.path for entry in garbage.entries}
    now = find(home, garbage.hours, before)
    rest = _removed(entry for entry in now.entries if entry.path in before and entry.kind != "stages")
    return replace(now, entries=manifests + rest)


def _removed(entries: Iterable[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.remove()]
