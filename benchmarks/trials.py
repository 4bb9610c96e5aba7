"""What a trial costs when all of its stages are stored, beside a Tune trial that calls `TorchTrainer.fit`.

    python benchmarks/trials.py [--rounds 3]

A sweep's cost is all of its command, with MLflow and the report, less that of a sweep of 20 trials.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

from processes import hdsweep
from side_by_side import spread

FEW, SIZES = 20, (200, 2000)
FITS = 2


def sweep(folder, name, trials, weighed=False):
    """Each name is a new sweep, with no record."""
    fields = {"model": {"backbone": "tiny"}, "base": {"epochs": 3}, "hierarchy": {"K": 3, "gamma": 5}}
    space = {"gating.beta": [1 + n / 100 for n in range(trials)]}
    (file := folder / f"{name}.yaml").write_text(json.dumps(fields | {"space": space}))
    return hdsweep("run", file, "--home", folder / "home", weighed=weighed)


def empty_fit(config):
    from ray import tune
    from ray.train import RunConfig
    from ray.train.torch import TorchTrainer

    class Trainer(TorchTrainer):
        def _create_default_callbacks(self):
            """This one would wait 12 s for the API server, which a private Ray leaves out."""
            return [c for c in super()._create_default_callbacks() if "Cleaner" not in type(c).__name__]

    started = time.perf_counter()
    Trainer(lambda: None, run_config=RunConfig(storage_path=config["folder"])).fit()
    tune.report({"seconds": time.perf_counter() - started})


def seconds_a_fit(folder):
    """The quicker of two in a reused actor, so that Tune's own start does not count."""
    from ray_jobs.cluster.connection import connected

    with connected():
        from ray import tune

        results = tune.Tuner(
            empty_fit,
            param_space={"folder": folder},
            tune_config=tune.TuneConfig(num_samples=FITS, max_concurrent_trials=1, reuse_actors=True),
            run_config=tune.RunConfig(storage_path=folder, verbose=0),
        ).fit()
    return min(result.metrics["seconds"] for result in results)


def measure(folder, rounds):
    sweep(folder, "stored", max(SIZES))
    sweep(folder, "tested", FEW)  # each size may have a finalist of its own, whose test must be stored too
    peaks = {size: sweep(folder, f"weighed-{size}", size, weighed=True).peak_bytes for size in SIZES}
    fits, each = [], {size: [] for size in SIZES}
    for number in range(rounds):
        fits.append(seconds_a_fit(str(folder / "tune")))
        few = sweep(folder, f"few-{number}", FEW).seconds
        for size, found in each.items():
            found.append((sweep(folder, f"{size}-{number}", size).seconds - few) / (size - FEW))
    print(f"TorchTrainer.fit: {spread(fits, 1)} s. {FEW} trials of ours, with the start: {few:.1f} s")
    for size, found in each.items():
        ratios = [slow / fast for slow, fast in zip(fits, found, strict=True)]
        print(
            f"{size:5,} trials: {spread([1000 * s for s in found], 0)} ms each, "
            f"{spread(ratios, 0)} times as fast; {peaks[size] / 1e6:,.0f} MB"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(scratch), parser.parse_args().rounds)
