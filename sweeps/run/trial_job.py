"""One trial, as it is sent to a trial driver. It imports neither torch nor Optuna."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from hdcnn_core.user_code import import_unchanged
from sweeps.config.registry import study_named
from sweeps.config.settings import Settings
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
            cause = f"study: its trial method returned no {', '.join(missing)}"
            return outcome.model_copy(update={"state": "failed", "cause": cause, "metrics": {}})
        outcome.curves = outcome.curves or trial.curves
        return outcome

    def test(self, runner: Runner) -> Outcome:
        """Score the trial on the test split."""
        trial = self.context(runner)
        return self._evaluate(trial, trial.study.test)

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
                import_unchanged(self.settings.study, digest)
            return method(trial)

        outcome = trial.evaluate(checked)
        if trial.data.key not in outcome.stages:
            outcome.stages.insert(0, trial.data.key)
        return outcome
