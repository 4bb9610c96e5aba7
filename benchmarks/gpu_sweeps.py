"""Runs whole sweeps through Ray on this machine's GPU, and exits with 1 if an outcome is wrong."""

import argparse
import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pyarrow.parquet as pq
from processes import hdsweep

from ray_jobs.cluster.local_gpus import local_gpus
from sweeps.engine.checkpoints import Checkpoints
from sweeps.engine.home import Home
from sweeps.engine.store import Artifact, stage_of

SWEEP = "quickstart"
TRAINING = ("base", "fine", "finetune")
MAX_ERROR = 10
"""In percent. These nets reach about 2 on the digits."""
LONG_FLAT_NET = ("hierarchy=null", "base={iterations: 20000, batch_size: 128}")
"""It trains for long enough that every group has started, and has written checkpoints."""


def whole_gpu(home, options):
    yield from run(home, 24, "finetune.epochs=2")


def quarters(home, options):
    checkpoints, counts = home.store(SWEEP).checkpoints, {0}

    def count_training(process):
        counts.add(len(checkpoints.names()))

    overrides = ("space={base.lr: [0.002, 0.004, 0.008, 0.016]}", "resources.default.gpus=0.25")
    yield from run(home, 4, *overrides, *LONG_FLAT_NET, watch=count_training)
    if max(counts) < 4:
        yield f"at most {max(counts)} of the four nets trained at once"


def killed_worker(home, options):
    checkpoints, epochs, killed = home.store(SWEEP).checkpoints, [], []

    def kill_after_three_checkpoints(process):
        with suppress(FileNotFoundError):  # the stage may just have ended
            for key in checkpoints.names():
                state = Checkpoints(checkpoints, key).load()
                if state and (done := len(state["curves"].get("train_loss", ()))) not in epochs[-1:]:
                    epochs.append(done)
        if len(epochs) >= 3 and not killed:
            killed.extend(filter(is_worker, process.children(recursive=True)))
            for worker in killed:
                worker.kill()

    yield from run(home, 1, "space={}", *LONG_FLAT_NET, watch=kill_after_three_checkpoints)
    if not killed:
        yield "no worker was killed"
    elif len(epochs) <= 3 or epochs != sorted(epochs):
        yield f"training did not go on from the checkpoint; the epochs done were {epochs}"


def pretrained(home, options):
    weights = [f"model.pretrained={options.weights.resolve()}"] if options.weights else []
    model = ("model.backbone=timm/resnet18.a1_in1k", *weights, "data.size=64", "base.epochs=6")
    yield from run(home, 2, "space={hierarchy.K: [2, 3]}", *model, "finetune.epochs=1")


def is_worker(process):
    with suppress(psutil.Error):
        return "RayTrainWorker" in "".join(process.cmdline()[:1])


def run(home, trials, *overrides, watch=None):
    """Run the sweep, and yield each fault in its results."""
    seconds = hdsweep("run", SWEEP, *overrides, "--home", home, watch=watch).seconds
    rows = pq.read_table(home.local_folder(SWEEP) / "trials.parquet").to_pylist()
    if (states := [row["state"] for row in rows if not row["variant"]]) != ["complete"] * trials:
        yield f"{trials} trials should be complete, but the states are {states}"
        return
    pins = home.store(SWEEP).pins
    stages = [pins.load(name, Artifact) for name in pins.names()]
    hardware = {stage.hardware for stage in stages if stage_of(stage.key) in TRAINING}
    error = min(row["test_error"] for row in rows if row["test_error"] is not None)
    print(f"  {trials} trials in {seconds:.0f} s on {', '.join(hardware)}; best test error {error:.2f}%")
    if any("CPU" in name for name in hardware):
        yield "a net was trained on the CPU"
    if error > MAX_ERROR:
        yield f"the test error is over {MAX_ERROR}%"


CHECKS = {check.__name__: check for check in (whole_gpu, quarters, killed_worker, pretrained)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checks", nargs="+", choices=CHECKS, default=CHECKS)
    parser.add_argument("--weights", type=Path, help="a .safetensors file of timm/resnet18.a1_in1k")
    options, faults = parser.parse_args(), 0
    if not local_gpus().usable:
        sys.exit(f"{local_gpus().why_none()}this machine has no GPU that torch can use")
    os.environ |= {"RAY_ADDRESS": "local", "HDSWEEP_CHECKPOINT_SECONDS": "0.5"}
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    for name in options.checks:
        print(name, flush=True)
        with tempfile.TemporaryDirectory() as home:
            for fault in CHECKS[name](Home.open(home), options):
                faults += 1
                print(f"  WRONG: {fault}")
    sys.exit(faults > 0)


if __name__ == "__main__":
    main()
