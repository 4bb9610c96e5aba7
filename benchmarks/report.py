"""Times the report of a large sweep, and how quickly a browser answers in it.

    python benchmarks/report.py [--trials 2000] [--classes 1000] [--images 50000] [--keep DIR]

The real study asks for the stages, but no net is trained: each stage is made up, with files of the real
shapes. Every trial has its own guesses. `--images` is the size of the validation and of the test split.
"""

import argparse
import itertools
import shutil
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import sync_playwright
from safetensors.numpy import save

from hdcnn_core.data.splits import SPLITS
from sweeps.config.metrics import ERRORS
from sweeps.config.sweep import Sweep
from sweeps.engine.home import Home
from sweeps.engine.shards import ShardWriter
from sweeps.engine.store import Artifact, Request
from sweeps.report import sweep_report
from sweeps.results.records import Record, Trial
from sweeps.results.stored import StoredSweep
from sweeps.run.finalists import Finalizer
from sweeps.run.trial_job import TrialJob
from sweeps.sources.data import DataStage
from sweeps.sources.prepared import Sources
from sweeps.stages.shared.scoring import PREDICTIONS

NAME, SIDE, A_PIECE = "large", 32, 3000
DRAG = {"source_position": {"x": 9, "y": 5}, "target_position": {"x": 9, "y": 150}}
SPACE = {
    "hierarchy.K": [9, 19, 39, 59, 89],
    "hierarchy.gamma": [None, 2, 5, 10],
    "pq": [None, *({"s": s, "k": k} for s in (2, 4) for k in (32, 128))],
    "gating.beta": list(range(1, 21)),
}


class MadeUp:
    """A runner whose stages take no time."""

    def __init__(self, store, classes: int, images: int) -> None:
        self.store, self.classes, self.random = store, classes, np.random.default_rng(0)
        self.labels = self.random.permutation(images) % classes
        self.hardness = self.random.random(images)
        self.built, self.groups = {}, []

    def __call__(self, requests):
        for request in (request for request in requests if request.key not in self.built):
            result, content, parts = getattr(self, request.stage.name)(request.stage)
            curves = {"train_loss": list(7 / np.arange(1, 46) + self.random.random()), "val_error": [50, 40]}
            artifact = request.artifact(result=result, curves=curves, seconds=1, images=1000)
            self.built[request.key] = self.store.publish(artifact, content, parts)
        return [self.built[request.key] for request in requests]

    def data(self) -> Artifact:
        rows = np.arange(len(self.labels))
        pixels = self.random.integers(256, size=(len(rows), SIDE, SIDE, 3), dtype=np.uint8)
        result = {"classes": [f"class {c}" for c in range(self.classes)], "mirror": True}
        result["splits"] = dict.fromkeys(SPLITS, len(rows))
        spec = DataStage(source_digest="", classes=(), per_class=None, size=None)
        arrays = {"images": pixels, "labels": self.labels} | dict.fromkeys(SPLITS, rows)
        return self.store.publish(Request(spec).artifact(result=result), save(arrays))

    def base(self, spec):
        return {"params": 10**6, "flops": 10**9, "bytes": 4 * 10**6}, self.random.bytes(8), ()

    confusion = fine = base

    def compress(self, spec):
        return {"bytes": 10**6 // spec.pq.s + 1000 * spec.pq.k}, self.random.bytes(8), ()

    def hierarchy(self, spec):
        own = [list(range(k, self.classes, spec.K)) for k in range(spec.K)]
        more = (self.random.choice(self.classes, int((spec.gamma or 0) / 2 * len(g))).tolist() for g in own)
        self.groups = [sorted({*group, *added}) for group, added in zip(own, more, strict=True)]
        return {"disjoint": own, "groups": self.groups}, b"", ()

    def outputs(self, spec):
        salt = {"salt": self.random.random(1)}  # or trials would share their scores
        return {}, save(self._piece(tuple(map(len, self.groups))) | salt), ()

    @cache  # noqa: B019  # there is one instance
    def _piece(self, sizes):
        """Only the first of the pieces, which is all that a report reads."""
        widths = {"coarse": self.classes} | {str(k): size for k, size in enumerate(sizes)}
        rows, shelf = min(A_PIECE, len(self.labels)), ShardWriter(self.store)
        values = {name: self.random.random((rows, n), np.float32) ** 30 for name, n in widths.items()}
        shelf.put(save({name: v / v.sum(axis=1, keepdims=True) for name, v in values.items()}))
        return shelf.listing()

    def score(self, spec, split="val"):
        def guesses(share, spread):
            wrong = self.hardness + spread * self.random.normal(size=len(self.labels)) < share
            others = self.random.integers(1, 20, len(wrong)) * max(1, len(spec.groups))
            return np.where(wrong, (self.labels + others) % self.classes, self.labels).astype(np.int32)

        K, beta = len(spec.groups), spec.beta or 1
        found = {"model": guesses(0.36 + 0.02 / beta - K / 5000 if K else 0.38, 0.1), "base": guesses(0.4, 0)}
        error, base = (100 * (found[name] != self.labels).mean() for name in found)
        errors = {f"{split}_{kind}": error for kind in ERRORS} | {f"base_{split}_error": base}
        result = {"errors": errors, "share_run": [min(1, beta**0.5 / max(1, K))] * K}
        return result, b"", [(PREDICTIONS, save(found))]

    def test(self, spec):
        return self.score(spec, "test")

    def timing(self, spec):
        figures = dict.fromkeys(("latency_ms", "resident_bytes", "working_bytes"), 1)
        return {"models": [figures] * len(spec.models), "hardware": "none"}, b"", ()


def make_up(home: Home, trials: int, classes: int, images: int) -> None:
    sweep = Sweep.parse({"name": NAME, "space": SPACE, "controls": ["equal_compute"]})
    runner, first = MadeUp(home.store(NAME), classes, images), sweep.settings({})
    sources = Sources({first.data: runner.data()}, dict.fromkeys(sweep.backbones()))
    (stored := StoredSweep(home, sweep, sources)).save()
    origin, ledger = sources.of(first), stored.records
    for point in itertools.islice(sweep.space.points(), trials):
        outcome = TrialJob(settings := sweep.settings(point), origin).run(runner)
        times = {"started": 0, "finished": 0}
        record = Record(
            trial=ledger.number_for(None),
            settings=settings,
            data_digest=origin.data.digest,
            outcome=outcome,
            **times,
        )
        ledger.save(Trial(point=point, settings=settings, record=record))
    Finalizer(stored, ledger.save).run(runner, at_once=1)


def timed(what: str, work) -> None:
    wall, cpu = time.perf_counter(), sum(psutil.Process().cpu_times()[:4])
    work()
    wall, cpu = time.perf_counter() - wall, sum(psutil.Process().cpu_times()[:4]) - cpu
    print(f"{what}: {wall:.2f} s ({cpu:.2f} s of CPU)")


def browse(path: Path) -> None:
    with sync_playwright() as playwright:
        arguments = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments)
        page = browser.new_page(offline=True)
        steps = {
            "open": lambda: page.goto(path.as_uri()),
            "sort": lambda: page.locator("#trials th button").last.dispatch_event("click"),
            "filter": lambda: page.locator(".grip").first.drag_to(page.locator(".grip").first, **DRAG),
        }
        for what, step in steps.items():
            started = time.perf_counter()
            step()
            page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
            print(f"{what} in Chromium: {time.perf_counter() - started:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("trials", 2000), ("classes", 1000), ("images", 50_000)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--keep", metavar="DIR", help="the home, which is then made up only once")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        home = Home.open(given.keep or folder)
        if not home.local_folder(NAME).exists():
            make_up(home, given.trials, given.classes, given.images)
        command = [sys.executable, "-m", "ray_jobs", "report", NAME, "--home", str(home)]
        timed("hdsweep report", lambda: subprocess.run(command, check=True, capture_output=True))
        stored = StoredSweep.open(home, NAME)
        path = home.local_folder(NAME) / "report.html"
        print(f"{len(stored.trials):,} rows, in a page of {path.stat().st_size / 1e6:.1f} MB")
        timed("with nothing changed", lambda: sweep_report(stored))
        if shutil.which("chromium"):
            browse(path)


if __name__ == "__main__":
    main()
