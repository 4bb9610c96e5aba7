"""A sweep's report, or a comparison of several, as one self-contained HTML page."""

from pathlib import Path

from hdcnn_core.errors import InputError
from hdcnn_core.paths import user_path
from sweeps.engine.files import Folder
from sweeps.engine.home import Home
from sweeps.report.basic import basic_report
from sweeps.report.page import PAGE, Report
from sweeps.results.stored import StoredSweep

__all__ = ["Report", "sweep_report", "write_report"]

COMPARISON = "comparison.html"
MARK = b'<meta name="generator" content="hdsweep">'
"""Every page has this near its start."""


def sweep_report(stored: StoredSweep, *, rebuild: bool = False) -> Report:
    """Return the study's own report, or else the basic one.

    Args:
        stored: The sweep.
        rebuild: Draw the page again even if the stored one is up to date.
    """
    return stored.sweep.study.report(stored, rebuild) or basic_report(stored)


def write_report(
    *names: str,
    home: str | Path | None = None,
    out: str | Path | None = None,
    project: str | Path | None = None,
) -> str:
    """Write a sweep's report, or a comparison of several, as `hdsweep report` does. Return its location.

    A report that is written outside the home has no images, unless the sweep sets `report.share_images`.

    Args:
        names: The name of one sweep, or of several to compare.
        home: The home's folder or s3:// URI. The default is $HDSWEEP_HOME, or ~/.hdsweep.
        out: The file to write. By default a report goes to its sweep's folder, a comparison to the current.
        project: Chooses among the projects that have a sweep of the first name.
    """
    if not names:
        raise InputError("report: name a sweep, or several to compare")
    place = Home.open(home)
    first, *others = sweeps = [
        StoredSweep.open(place, name, project if name == names[0] else None) for name in dict.fromkeys(names)
    ]
    folder, file = place.sweep_folder(names[0]), PAGE
    if out or others:
        path = _free_path(str(out or COMPARISON))
        folder, file = Folder.local(path.parent), path.name
    if others:
        if not (page := first.sweep.study.compare(sweeps)):
            raise InputError("report: only sweeps of the built-in studies can be compared; name one sweep")
    else:
        report = sweep_report(first, rebuild=True)
        page = report.page if place.holds(folder) else report.copy_to_share(first.sweep.report)
    folder.write(file, page.encode())
    return f"{folder}/{file}"


def _free_path(out: str) -> Path:
    """Return the path to write, unless it holds anything but an earlier page or an empty file."""
    path = user_path(out)
    if "://" in out or (path.exists() and not path.is_file()):
        raise InputError(f"--out: {out} is no file on this machine; give one, such as {COMPARISON}")
    if path.exists():
        with path.open("rb") as file:
            if (start := file.read(1024)) and MARK not in start:
                raise InputError(f"--out: {out} would be overwritten; move it, or name another file")
    return path
