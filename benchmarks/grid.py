"""The 180 trials of `grid.yaml`, beside three other ways to get them.

    python benchmarks/grid.py [data.source=FOLDER] [data.per_class=100]

Ours runs whole, as a command, in an empty home. The others would take hours, so three trials of each are
timed, and their pace in each phase is scaled to the work of the whole grid.
"""

import argparse
import importlib
import tempfile
import time
from collections import Counter
from pathlib import Path

import optuna
import ray
import safetensors.numpy
from processes import hdsweep, in_a_new_process
from ray import tune
from ray.tune.search.optuna import OptunaSearch
from side_by_side import spread

from ray_jobs.cluster.connection import WORKER_ENVIRONMENT, connected
from sweeps.engine.home import Home
from sweeps.engine.store import TrialInputs, stage_of
from sweeps.results.stored import StoredSweep
from sweeps.studies.hdcnn.pipeline import schedule

FIELDS = ("hierarchy.K", "hierarchy.gamma", "pq", "gating.beta")
SAMPLE = [(5, 5, None, 1), (5, 2, {"s": 2, "k": 64}, 4), (9, None, {"s": 4, "k": 32}, 8)]
"""Each γ and each PQ once."""
POINTS = [dict(zip(FIELDS, values, strict=True)) for values in SAMPLE]


def stock_trial(config, grid, data):
    """The whole pipeline, as a Tune trial is. It also says how much work each hierarchy of the grid is."""
    from plain import Pipeline

    s = grid.settings(POINTS[config["point"]])
    pipeline = Pipeline(data, s.model.backbone)
    pipeline.train_base(schedule(s.base, False))
    groups = pipeline.groups(s.hierarchy.K, s.hierarchy.gamma)
    fine = {k: pipeline.component(g, schedule(s.fine, False)) for k, g in enumerate(groups) if len(g) > 1}
    if s.pq:
        fine = {k: pipeline.compressed(component, s.pq.s, s.pq.k) for k, component in fine.items()}
    val_error, test_error = (pipeline.error(groups, fine, s.gating.beta, on) for on in ("validation", "test"))
    sizes = {}
    for each in (grid.settings(point).hierarchy for point in grid.space.only(FIELDS[:2]).points()):
        trained = [group for group in pipeline.groups(each.K, each.gamma) if len(group) > 1]
        sizes[str(each)] = [len(pipeline.training_images(group)) for group in trained]
    found = pipeline.seconds, pipeline.work, sizes
    tune.report({"val_error": val_error, "test_error": test_error, "found": found})


def stock_sample(grid, data, folder):
    with connected():
        trial = tune.with_parameters(stock_trial, grid=grid, data=data)
        places = list(range(len(POINTS)))
        search = OptunaSearch(
            sampler=optuna.samplers.GridSampler({"point": places}), metric="val_error", mode="min"
        )
        results = tune.Tuner(
            tune.with_resources(trial, {"cpu": ray.cluster_resources()["CPU"]}),
            param_space={"point": tune.choice(places)},
            tune_config=tune.TuneConfig(search_alg=search, num_samples=len(places), reuse_actors=True),
            run_config=tune.RunConfig(storage_path=folder, verbose=0),
        ).fit()
    return [result.metrics for result in sorted(results, key=lambda result: result.config["point"])]


def work_of(s, sizes):
    images = sizes[str(s.hierarchy)]
    compressed = {f"PQ ({s.pq.s}, {s.pq.k})": len(images)} if s.pq else {}
    return {"base": 1, "fine": sum(images), "outputs": 1 + len(images), **compressed}


def scaled(grid, sample):
    """For each sampled trial's pace, the seconds by phase of stock trials and of a careful script.

    The script does each phase once for each value of the settings that it depends on. Where a trial lacks a
    phase, it borrows the sample's mean pace.
    """
    seconds, work = (sum((trial["found"][n] for trial in sample), Counter()) for n in (0, 1))
    for own_seconds, own_work, sizes in (trial["found"] for trial in sample):
        paces = {name: seconds[name] / work[name] for name in work}
        paces |= {name: own_seconds[name] / own_work[name] for name in own_work}
        stock, once = Counter(), {}
        for s in map(grid.settings, grid.space.points()):
            for phase, amount in work_of(s, sizes).items():
                stock[phase] += amount * paces[phase]
                depends_on = {"base": (), "fine": s.hierarchy}.get(phase, (s.hierarchy, str(s.pq)))
                once[phase, depends_on] = amount * paces[phase]
        careful = Counter()
        for (phase, _), cost in once.items():
            careful[phase] += cost
        yield stock, careful


def alone(settings, home, folder):
    """The seconds that a trial of ours takes when no stage but the data is stored; and its test error."""
    for module in ("torch._dynamo", "hdcnn_core.models.hierarchy"):  # a warm worker would have them
        importlib.import_module(module)
    from hdcnn_core.device import Compute
    from sweeps.engine.context import WorkerCache
    from sweeps.engine.execute import execute
    from sweeps.run.trial_job import TrialJob

    stored, store = StoredSweep.open(home, "grid"), Home.open(folder).store("alone")
    data = stored.sources.of(settings).data
    store.write(stored.store.read(data.digest))
    bench, started = WorkerCache(store, Compute.best()), time.perf_counter()

    def runner(requests):
        return [store.find(request.key) or execute(request, bench) for request in requests]

    (job := TrialJob(settings, TrialInputs(data))).run(runner)
    seconds = time.perf_counter() - started
    return seconds, job.test(runner).metrics["test_error"]


def measure(overrides, folder):
    home, file = Home.open(folder / "home"), Path(__file__).with_name("grid.yaml")
    command = ("run", file, *overrides, "--home", home)
    started, wall = time.time(), hdsweep(*command).seconds
    again = [hdsweep(*command).seconds for _ in range(3)]
    stored = StoredSweep.open(home, "grid")
    grid, trials = stored.sweep, [trial for trial in stored.trials if not trial.record.variant]
    seconds = {key: stored.store.find(key).seconds for trial in trials for key in trial.record.stages}
    stages = Counter()
    for key, took in seconds.items():
        stages[stage_of(key)] += took
    print(f"ours: {wall:.0f} s; again, once finished: {spread(again, 1)} s")
    for stage, took in stages.most_common():
        print(f"  {stage:10} {sum(stage_of(key) == stage for key in seconds):4} stages {took:7.1f} s")
    [base] = (folder / "home/store/manifests").glob("base-*")  # written as the stage ends
    start_up = base.stat().st_mtime - started - stages["base"] - stages["data"]
    print(
        f"start-up: {start_up:.0f} s; the rest over its stages' sum: {(wall - start_up) / stages.total():.3f}"
    )

    def unshared(trial):
        return sum(seconds[key] for key in set(trial.record.outcome.stages) if stage_of(key) != "data")

    chosen = [next(trial for trial in trials if trial.point == point) for point in POINTS]
    apart = [
        in_a_new_process(alone, trial.settings, home, folder / f"alone{n}", environment=WORKER_ENVIRONMENT)
        for n, trial in enumerate(chosen)
    ]
    ratios = [took / unshared(trial) for (took, _), trial in zip(apart, chosen, strict=True)]
    report("sharing off", [ratio * sum(map(unshared, trials)) for ratio in ratios], wall)

    data = safetensors.numpy.load(stored.store.read(stored.sources.of(chosen[0].settings).data.digest))
    sample = stock_sample(grid, data, str(folder / "tune"))
    stock, careful = zip(*scaled(grid, sample), strict=True)
    report("stock Tune and Optuna", [phases.total() for phases in stock], wall)
    report("a careful script", [phases.total() for phases in careful], wall)
    others = [sum(took for name, took in phases.items() if not name.startswith("PQ")) for phases in careful]
    report("  with PQ left out of both", others, wall - stages["compress"])
    for phase in careful[0]:
        print(f"  {phase:10} {spread([phases[phase] for phases in careful], 0)} s")
    images = [count for counts in sample[0]["found"][2].values() for count in counts]
    print(f"  it trains {len(images)} components, on {sum(images):,} images an epoch")
    for point, (_, error), theirs in zip(POINTS, apart, sample, strict=True):
        print(f"test error {error:.1f}% against {theirs['test_error']:.1f}%: {point}")


def report(name, seconds, ours):
    ratios = [theirs / ours for theirs in seconds]
    print(f"{name}, scaled: {spread(seconds, 0)} s; ours is {spread(ratios, 1)} times as fast")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("overrides", metavar="KEY=VALUE", nargs="*")
    with tempfile.TemporaryDirectory() as scratch:
        measure(parser.parse_args().overrides, Path(scratch))
