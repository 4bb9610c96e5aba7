"""What runs leave behind outside the store: drafts, checkpoints, scratch folders and the cache."""

from collections.abc import Iterator
from pathlib import Path

from hdcnn_core.errors import InputError
from sweeps.commands.gc.entries import DIGEST, DRAFT, KEY, Entry, files, folder_names, folders
from sweeps.commands.status import running, status_in
from sweeps.engine.files import Folder
from sweeps.engine.home import Home


def is_running(home: Home, name: str) -> bool:
    """True if the sweep runs on any machine. The lock reveals a local run that has no progress file yet."""
    if running(home, name):
        return True
    try:
        if (home.local_folder(name) / ".lock").exists():
            with home.lock(name):
                return False
    except InputError:
        return True
    return False


def running_sweeps(home: Home) -> list[str]:
    names = {*folder_names(home.root / "sweeps"), *folder_names(Folder.local(home.path / "sweeps"))}
    return [name for name in sorted(names) if is_running(home, name)]


def leftovers(home: Home) -> Iterator[Entry]:
    busy, here = running_sweeps(home), Folder.local(home.path)
    for name in ("files", "manifests"):
        yield from files("drafts", home.root / "store" / name, DRAFT)
    for name in set(folder_names(home.root / "sweeps")).difference(busy):
        sweep_folder = home.sweep_folder(name)
        for folder in (
            sweep_folder,
            sweep_folder / "pins",
            sweep_folder / "trials",
            sweep_folder / "checkpoints",
        ):
            yield from files("drafts", folder, DRAFT)
        yield from _abandoned_checkpoints(home, name)
    loose = [
        entry
        for sweeps in {str(root): root / "sweeps" for root in (home.root, here)}.values()
        for name in set(folder_names(sweeps)).difference(busy)
        for entry in folders("scratch", sweeps / name, "scratch")
    ]
    if not busy:  # one may be reading an archive there
        loose += files("cache", here / "cache", rf"{DIGEST}(\.tar)?")
        loose += folders("cache", here / "cache", r"tmp\w{8}")
    yield from (entry for entry in loose if not Path(entry.path).is_symlink())


def _abandoned_checkpoints(home: Home, name: str) -> list[Entry]:
    """Return the checkpoints of a finished sweep, and those of stages that have since been stored."""
    store = home.store(name)
    if not (found := files("checkpoints", store.checkpoints, KEY)):
        return []
    try:
        finished = status_in(home, name).state == "finished"
    except InputError:
        finished = False
    return [entry for entry in found if finished or store.pins.size(f"{entry.name}.json")]
