"""One trial, as it is sent to a trial driver. It imports neither torch nor Optuna."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from hdcnn_core.user_code import import_unchanged
from sweeps.config.registry import study_named
from sweeps.config.settings import Settings
from sweeps.config.study_checks import is_metric_name
from sweeps.engine.outcome import Outcome
from sweeps.engine.sampler import Screening
from sweeps.engine.store import TrialInputs
from sweeps.engine.trial_context import Runner, TrialContext


@dataclass(frozen=True)
class TrialJob:
    settings: Settings
    inputs: TrialInputs
    screening: Screening | None = None
    search_id: str = ""
    """Its search, if it may be stopped early."""

    def context(self, runner: Runner) -> TrialContext:
        return TrialContext(
            study_named(self.settings.study), self.settings, self.inputs, runner, self.search_id
        )

    def run(self, runner: Runner) -> Outcome:
        """Score the trial on the validation split, or screen it."""
        trial = self.context(runner)
        if self.screening:
            return self._evaluate(trial, partial(trial.study.screen, screening=self.screening))
        outcome = self._evaluate(trial, trial.study.trial)
        if outcome.state != "complete":
            return outcome
        if missing := [m.name for m in trial.study.metrics if m.objective and m.name not in outcome.metrics]:
            return _failed(outcome, f"its trial method returned no {', '.join(missing)}")
        if tests := [name for name in outcome.metrics if name.startswith("test_")]:
            return _failed(outcome, f"its trial method returned {tests[0]}; only its test method may")
        outcome.curves = outcome.curves or trial.curves
        return outcome

    def test(self, runner: Runner) -> Outcome:
        """Score the trial on the test split."""
        trial = self.context(runner)
        outcome, own = (
            self._evaluate(trial, trial.study.test),
            {m.name for m in trial.study.metrics if m.objective},
        )
        if taken := [name for name in outcome.metrics if name.startswith("val_") or name in own]:
            return _failed(
                outcome, f"its test method returned {taken[0]}; call it test_{taken[0].removeprefix('val_')}"
            )
        return outcome

    def run_and_test(self, runner: Runner) -> Outcome:
        """Score the trial on both splits."""
        if (outcome := self.run(runner)).state != "complete":
            return outcome
        test = self.test(runner)
        return test.model_copy(
            update={"metrics": outcome.metrics | test.metrics, "stages": outcome.stages + test.stages}
        )

    def _evaluate(
        self, trial: TrialContext, method: Callable[[TrialContext], Mapping[str, float]]
    ) -> Outcome:
        def checked(trial: TrialContext) -> Mapping[str, float]:
            if digest := self.inputs.code.get(self.settings.study):
                import_unchanged(self.settings.study, digest, "study")
            trial.params  # noqa: B018  # a point that breaks a rule of the study's Params is infeasible
            return method(trial)

        outcome = trial.evaluate(checked)
        if trial.data.key not in outcome.stages:
            outcome.stages.insert(0, trial.data.key)
        for name in outcome.metrics:
            if not is_metric_name(name):
                return _failed(outcome, f"the metric {name!r} cannot be a column; give it another name")
        return outcome


def _failed(outcome: Outcome, cause: str) -> Outcome:
    return outcome.model_copy(update={"state": "failed", "cause": f"study: {cause}", "metrics": {}})
