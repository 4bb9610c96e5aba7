"""Runs the programs of `scripts/`, each in its own Python, and times them from start to exit."""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.photos import layout, weights
from benchmarks.photos.results import Skipped

RIVALS = {
    "autogluon": weights.AUTOGLUON,
    "autogluon-medium": weights.AUTOGLUON_MEDIUM,
    "autogluon-winner": None,
    "fastai": weights.FASTAI,
    "fastai-winner": None,
}
"""The weights that each one loads. None stands for those of our winner."""

ENVIRONMENT = {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "DO_NOT_TRACK": "1",
    "PYTHONDONTWRITEBYTECODE": "",  # the rivals are installed without bytecode
}


def short_script(row, results, options):
    return run(sys.executable, "frozen_lda.py", "script", row, results, options, weights.SCRIPT, 224)


def rival(contestant, row, results, options):
    library, _, variant = contestant.partition("-")
    if not (python := options.venvs / library / "bin/python").exists():
        raise Skipped(f"{library} is not installed; run make bench-photos-setup")
    ours = results.latest(row.name, "ours")
    allowed = options.seconds or ours.get("seconds") or 60 * row.minutes
    backbone, size = RIVALS[contestant], 224
    if variant == "winner":
        backbone = options.backbone or ours.get("backbone")
        size = options.size or (backbone == ours.get("backbone") and ours.get("size")) or size
        if not (backbone or "").startswith("timm/"):
            raise Skipped(f"our winner, {backbone or 'unknown'}, is not a timm model; give --backbone")
    words = ("--seconds", allowed, "--variant", variant or "default")
    result = run(python, f"with_{library}.py", contestant, row, results, options, backbone, size, *words)
    note = f"{allowed:.0f} s allowed; {result['note']}"
    return {**result, "allowed_seconds": allowed, "note": note}


def run(python, script, contestant, row, results, options, backbone, size, *words):
    """Run the script in an empty folder, and return what it reports, with its wall time."""
    if not weights.is_cached(backbone):
        raise Skipped(f"the weights of {backbone} could not be downloaded")
    images = layout.folders(row.data, options, results.latest(row.name, "ours").get("data_size"))
    log = options.work / "logs" / f"{row.name}-{contestant}.log"
    log.parent.mkdir(exist_ok=True)
    command = [python, Path(__file__).with_name("scripts") / script, images, backbone.removeprefix("timm/")]
    with tempfile.TemporaryDirectory(dir=options.work) as scratch, log.open("w") as output:
        call = partial(
            subprocess.call, cwd=scratch, env=os.environ | ENVIRONMENT, stdout=output, stderr=output
        )
        # Not timed: the first import in a new virtualenv compiles its modules.
        call([*command, "--help"], stdout=subprocess.DEVNULL)
        started = time.time()
        status = call([*command, *map(str, (*words, "--size", size, "--started", started))])
        seconds = time.time() - started
        if status:
            raise SystemExit(f"{script} exited with status {status}; see {log}")
        result = json.loads(Path(scratch, "result.json").read_text())
    return {**result, "seconds": seconds, "backbone": backbone, "size": size}
