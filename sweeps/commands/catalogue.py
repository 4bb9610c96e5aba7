"""Lists the built-in sweeps, backbones and data sets."""

from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from hdcnn_core.backbones import BACKBONES
from sweeps.config.sweep_file import BUILT_IN
from sweeps.sources.downloads import DOWNLOADS

DATA_SETS = ("digits", *DOWNLOADS)


@dataclass(frozen=True)
class Catalogue:
    sweeps: dict[str, str]
    """Each sweep's description, by its name."""
    folder: Path
    """Where their files are."""
    backbones: list[str]
    data_sets: list[str]


def catalogue() -> Catalogue:
    """Return what is built in, as `hdsweep list` shows it."""
    sweeps = {name: _heading(path) for name, path in sorted(BUILT_IN.items())}
    return Catalogue(sweeps, BUILT_IN["quickstart"].parent, list(BACKBONES), list(DATA_SETS))


def _heading(path: Path) -> str:
    comment = takewhile(lambda line: line.startswith("#"), path.read_text(encoding="utf-8").splitlines())
    return " ".join(line.lstrip("# ") for line in comment)
