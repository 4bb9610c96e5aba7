"""The time left is the dry run's missing stages, at the pace of those that have run."""

import time
from collections import Counter

import pytest

from hdcnn_core.data.cifar100 import SUPERCLASSES
from sweeps.engine.store import stage_of
from sweeps.plan import time_left, time_left_process, timeline
from sweeps.plan.time_left import Snapshot, TimeEstimator
from sweeps.plan.time_left_process import TimeLeft
from sweeps.run.progress import Running
from sweeps.sources.data import open_subsets
from tests.ray_jobs.process import eventually
from tests.samples import pictures, write_files
from tests.sweeps.inline import InlineRunner, open_run, small

SPACE = {"base.lr": [0.01, 0.02, 0.03], "gating.beta": [1, 2]}
HALVES = {"groups": [list("01234"), list("56789")]}


@pytest.fixture(autouse=True)
def no_overhead(monkeypatch):
    monkeypatch.setattr(timeline, "STAGE_SECONDS", 0)
    monkeypatch.setattr(timeline, "TRIAL_SECONDS", 0)


class Following(TimeEstimator):
    """Takes its snapshots from a run in this process."""

    def __init__(self, run):
        super().__init__(run.sweep, open_subsets(run.sweep, run.stored.home), run.stored.home, "cpu")
        self.run, self.known = run, 0

    def estimate(self, running):
        snapshot, self.known = Snapshot.of(self.run, running, self.known), len(self.run.built)
        return super().estimate(snapshot)


def first_base(estimator):
    assert estimator.estimate([]) is None
    return next(key for key in estimator._dry_run.missing if stage_of(key) == "base")


def test_shared_work_counts_once_and_the_pace_comes_from_what_has_run(tmp_path):
    run = open_run(small(space=SPACE, hierarchy=HALVES), tmp_path)
    estimator, seconds = Following(run), {"base": 1000, "fine": 100}

    def built(artifact):
        run.stage_built(artifact.model_copy(update={"seconds": seconds.get(stage_of(artifact.key), 1e-9)}))

    proposal = run.propose()
    run.complete(proposal, proposal.job.run(InlineRunner(run.store, built)))
    # Two base nets with two components each. The test and the timing go at the pace of all stages.
    left, missing = estimator.estimate([]), estimator._dry_run.missing
    later = sum(time_left._load(stage.estimate) for stage in missing.values() if stage.phase == "finalists")
    any_pace = time_left._pace([sample for found in estimator._samples.values() for sample in found])
    assert left - later * any_pace == pytest.approx(2 * 1000 + 4 * 100, rel=0.01)


def test_a_running_stage_gives_the_first_pace_and_more_workers_shorten_the_time(tmp_path):
    run = open_run(small(space={"base.lr": [0.01, 0.02, 0.03, 0.04]}, hierarchy=None), tmp_path)
    estimator = Following(run)
    key = first_base(estimator)
    quarter, half = (estimator.estimate([Running(key, done, 100, 10 * done)]) for done in (25, 50))
    assert quarter - half == pytest.approx(250)
    assert 3 * 1000 + 500 < half < 1.15 * 4 * 1000
    on_two = estimator.estimate([Running(key, 50, 100, 500), Running("score-1-other")])
    assert half - on_two == pytest.approx(1500, rel=0.1)  # the four nets end after 2,000 s, and not 3,500


def test_given_groups_count_with_all_of_their_components(tmp_path):
    names = [name for group in SUPERCLASSES for name in group[:2]]
    images = iter(pictures(len(names) * 3, seed=0)[0])
    source = write_files(
        tmp_path / "data", {f"{name}/{n}.png": next(images) for name in names for n in range(8)}
    )
    run = open_run(small(data={"source": str(source)}, hierarchy={"groups": "cifar100"}), tmp_path / "home")
    first_base(estimator := Following(run))
    assert Counter(map(stage_of, estimator._dry_run.missing))["fine"] == 20


def test_once_the_base_net_is_built_the_true_groups_replace_the_guessed_ones(tmp_path):
    run = open_run(small(space={"hierarchy.K": [2, 3, 4]}, hierarchy={"gamma": 5}), tmp_path)
    estimator, runner = Following(run), InlineRunner(run.store, run.stage_built)
    proposal = run.propose()
    run.complete(proposal, proposal.job.run(runner))
    assert estimator.estimate([]) > 0
    expected, before = {key for key in estimator._dry_run.missing if stage_of(key) == "fine"}, len(run.built)
    while proposal := run.propose():
        run.complete(proposal, proposal.job.run(runner))
    assert expected == {stage.key for stage in run.built[before:] if stage_of(stage.key) == "fine"} != set()


def test_a_running_trial_of_a_learning_sampler_is_part_of_the_dry_run(tmp_path):
    sweep = small(space={"base.lr": {"low": 0.01, "high": 0.1}}, search={"trials": 3, "seed": 5})
    estimator = Following(run := open_run(sweep, tmp_path))
    points = [run.propose().point for _ in range(2)]
    estimator.estimate([])
    planned = [trial.point for trial in estimator._dry_run.trials if not trial.record.variant]
    assert (planned[:2], len(planned)) == (points, 3)


@pytest.mark.slow
def test_its_process_starts_once_a_sweep_is_worth_it_and_ends_with_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr(time_left_process, "PAUSE", 0.01)
    run = open_run(small(), tmp_path)
    key, shown = first_base(Following(run)), TimeLeft(run, "cpu")
    with shown.updating():
        shown.seconds([Running(key, 1, 100, 1)])
        time.sleep(0.1)
        assert shown._process is None
        left = eventually(lambda: shown.seconds([Running(key, 10, 100, 10)]), 120, pause=0.05)
        assert left > shown.seconds([]) > 60
    assert shown._process.wait(10) != 0
