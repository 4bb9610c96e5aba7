"""Describes a data set."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from hdcnn_core.data.group_splits import count_groups
from hdcnn_core.data.summary import summarize
from sweeps.engine.home import Home
from sweeps.engine.stage import Stage
from sweeps.engine.store import Request
from sweeps.sources.downloads import opened


class CensusStage(Stage):
    """The stored result of `hdsweep data`. No trial asks for it."""

    name, version = "census", 2

    source_digest: str


def describe(
    source: str | Path, *, home: str | Path | None = None, group: str | None = None
) -> dict[str, Any]:
    """Return a data set's statistics, as `hdsweep data --json` prints them. The home caches them.

    Args:
        source: The data set, as `data.source` takes it.
        home: The home's folder or s3:// URI. The default is $HDSWEEP_HOME, or ~/.hdsweep.
        group: The rule that groups related images, as `data.group` takes it.
    """
    place = Home.open(home)
    found, store = opened(str(source), place, group), place.store()
    groups = count_groups(found.groups(group))
    request = Request(CensusStage(source_digest=found.digest()))
    artifact = store.find(request.key) or store.publish(request.artifact(result=asdict(summarize(found))))
    return artifact.result | groups | {"left_out": list(found.left_out)}
