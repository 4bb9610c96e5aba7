"""Runs `hdsweep init` and `hdsweep run` as a user would, and reads the recommended model's result."""

import json
import shutil
from contextlib import contextmanager
from operator import itemgetter

import pyarrow.parquet

from benchmarks.photos import layout
from benchmarks.photos.results import Skipped
from benchmarks.processes import hdsweep

OVERRIDES = {"ours": [], "frozen": ["steps.scratch=null"], "scratch": ["steps.pretrained=null"]}


def sweep(contestant, row, results, options):
    """Run the row's sweep in a fresh home or, with --go-on, in that of the shorter row."""
    if options.go_on and row.shorter:
        folder, before = finished(row.shorter, results, options)
        overrides = [f"search.budget={row.minutes}m"]
        init_seconds, earlier_runs = before["init_seconds"], before["run_seconds"]
        (folder / "row").unlink()
    else:
        folder = options.work / "sweeps" / f"{row.name}-{contestant}"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        source = getattr(options, row.data)
        if row.data in layout.PHOTOS:  # a copy of its own, to which images can be added
            source = shutil.copytree(layout.folders(row.data, options), folder / "images")
        words = ("--budget", f"{row.minutes}m", "--out", folder / "photos.yaml", "--home", folder / "home")
        init_seconds, earlier_runs = hdsweep("init", source, *words).seconds, []
        overrides = OVERRIDES[contestant]
    runs = [*earlier_runs, run(folder, overrides)]
    (folder / "row").write_text(row.name)
    return {
        **recommended(folder, row, options),
        "seconds": init_seconds + sum(runs),
        "init_seconds": init_seconds,
        "run_seconds": runs,
        "note": f"init {init_seconds:.0f} s, run {' + '.join(f'{each:.0f}' for each in runs)} s",
        "folder": folder.name,
        "overrides": overrides,
    }


def with_added_images(row, results, options):
    """Add 1% more training images to the row's finished sweep, and run it again. Both are undone after."""
    folder, before = finished(row.name, results, options)
    count = max(1, round(layout.count(folder / "images/train") / 100))
    added = layout.spare_photos(row.data, getattr(options, row.data), count)
    with restored(folder):
        layout.copy(added, folder / "images/train", prefix="added-")
        seconds = run(folder, before["overrides"])
        result = recommended(folder, row, options)
    note = f"{count} more images; {seconds / sum(before['run_seconds']):.0%} of the time of `run` before"
    return {**result, "seconds": seconds, "added_images": count, "note": note}


def finished(name, results, options):
    """Return the folder and the result of our sweep in this row, if the folder is as that sweep left it."""
    result = results.latest(name, "ours")
    if "folder" in result:
        folder = options.work / "sweeps" / result["folder"]
        if (folder / "row").exists() and (folder / "row").read_text() == name:
            return folder, result
    raise Skipped(f"it needs the finished sweep of {name}; run ours in that row first")


@contextmanager
def restored(folder):
    """Put the folder back as it was, on leaving. Working in a copy would not do: a home stores its paths."""
    backup = folder.with_suffix(".backup")
    shutil.rmtree(backup, ignore_errors=True)
    shutil.copytree(folder, backup, symlinks=True)
    (folder / "row").unlink()  # so that a run that is killed does not pass for a finished one
    try:
        yield
    finally:
        shutil.rmtree(folder)
        backup.rename(folder)


def run(folder, overrides):
    return hdsweep("run", folder / "photos.yaml", *overrides, "--home", folder / "home").seconds


def recommended(folder, row, options):
    """Return the recommended model's result. Exit if its test split differs in size from the rivals'."""
    files = folder / "home/sweeps/photos"
    trials = pyarrow.parquet.read_table(files / "trials.parquet").to_pylist()
    best = next((trial for trial in trials if trial["recommended"]), {})
    if best.get("test_error") is None:
        raise SystemExit(f"{files} has no recommended model with a test error")
    data = max((json.loads(pin.read_text()) for pin in files.glob("pins/data-*")), key=itemgetter("images"))
    tested, data_size = data["result"]["splits"]["test"], data["spec"].get("size")
    if tested != (expected := layout.count(layout.folders(row.data, options, data_size) / "test")):
        raise SystemExit(f"{files} has {tested} test images, and the rivals have {expected}")
    return {
        "test_error": best["test_error"],
        "test_images": tested,
        "data_size": data_size,
        "backbone": best.get("model.backbone"),
        "size": best.get("model.size"),
        "stages": json.loads((files / "summary.json").read_text())["stages"],
    }
