"""Ray Tune runs the trials. Their drivers hold no CPU and are reused: they only ask for stages."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ray import tune
from ray.tune.search import Searcher

from ray_jobs.cli.console import in_notebook
from ray_jobs.execution.pool import Pool
from ray_jobs.ray_internals import HEAD_NODE
from sweeps.engine.files import Folder
from sweeps.engine.outcome import Outcome
from sweeps.run.trial_job import TrialJob

if TYPE_CHECKING:
    from sweeps.run.proposals import Proposal
    from sweeps.run.sweep_run import SweepRun

TUNE_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # the records and MLflow are the log
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # a sweep resumes from its records, not from Tune's state
}
MAX_DRIVERS = 64


@dataclass(frozen=True, repr=False)
class _Task:
    """A trial's configuration. It is one object, since Tune would flatten dictionaries."""

    job: TrialJob
    pool: Pool

    def __deepcopy__(self, memo: object) -> _Task:
        return self  # Tune copies a trial's configuration several times, and keeps the copies


class TrialDriver(tune.Trainable):
    def step(self) -> dict[str, Any]:
        task = self.config["task"]
        with task.pool.runner() as build:
            outcome = task.job.run(build)
        return {"outcome": outcome.model_dump_json(), "done": True}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True


class _Searcher(Searcher):
    """Proposes the run's trials. Tune's `OptunaSearch` repeats points, and cannot resume a study."""

    def __init__(self, run: SweepRun, pool: Pool) -> None:
        super().__init__()
        self._run, self._pool = run, pool
        self._open: dict[str, Proposal] = {}
        self._lost = False

    def suggest(self, trial_id: str) -> Any:
        if self._lost or not self._run.is_searching:
            return Searcher.FINISHED
        if not (proposal := self._run.propose()):
            return None  # Tune asks again
        self._open[trial_id] = proposal
        return {"task": _Task(proposal.job, self._pool)}

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        if result and not error:
            outcome = Outcome.model_validate_json(result["outcome"])
        else:
            outcome = Outcome(state="failed", cause="the trial's driver failed; see ray.log")
            self._lost = not self._pool.is_alive()
        self._run.complete(self._open.pop(trial_id), outcome)

    def save(self, checkpoint_path: str) -> None:
        """Save nothing: a sweep resumes from its records."""

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its searcher, for a `Tuner.restore` that is never used


def run_trials(run: SweepRun, pool: Pool, groups: int, scratch: Folder) -> None:
    """Run the search's remaining trials, with enough of them in flight for this many worker groups."""
    os.environ.update(TUNE_ENVIRONMENT)
    # Two per group keep the workers busy while some trials wait for the same stage.
    drivers = min(2 * groups, MAX_DRIVERS, MAX_DRIVERS if run.sweep.sampler_class.in_rounds else run.wanted)
    # Capped by a resource too, or Tune starts new drivers where it could reuse them.
    share = {"CPU": 0, HEAD_NODE: round(0.98 / drivers, 4)}
    tune.Tuner(
        tune.with_resources(TrialDriver, tune.PlacementGroupFactory([share])),
        tune_config=tune.TuneConfig(
            search_alg=_Searcher(run, pool),
            num_samples=-1,
            max_concurrent_trials=drivers,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            "trials",
            scratch.path,
            scratch.system,
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            verbose=0,
            progress_reporter=tune.CLIReporter() if in_notebook() else None,  # the default clears the cell
        ),
    ).fit()
    if run.is_searching:  # `fit` also returns normally when it has given up
        raise ChildProcessError(
            f"Ray gave up after {run.finished} of {run.wanted} trials; see ray.log in {run.sweep_folder}"
        )
