"""What a study's trial function works with: the trial's settings, and a way to ask for stages."""

import math
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from hdcnn_core.errors import DivergedError, InfeasibleError
from hdcnn_core.user_code import source_digest
from sweeps.engine.outcome import Outcome
from sweeps.engine.stage import Curves, Stage
from sweeps.engine.store import Artifact, Request, TrialInputs, stage_of

if TYPE_CHECKING:
    from sweeps.config.settings import Settings
    from sweeps.engine.study import Study

Runner = Callable[[Sequence[Request]], list[Artifact]]
"""Finds or builds stages, in parallel where it can."""
Files = dict[str, Artifact]
"""A stage's inputs, by name."""


class _Incomplete(BaseException):
    """A stage did not complete, so the trial ends. A trial function's `except Exception` lets it pass."""


class _RunnerFailed(BaseException):
    """Carries an error of the runner past the trial function, since it is no fault of the study's."""


class TrialContext:
    def __init__(
        self, study: Study, settings: Settings, inputs: TrialInputs, runner: Runner, search_id: str = ""
    ) -> None:
        """`search_id` is given if the trial may be stopped early. Only its first such stage is judged, or the
        nets of one trial would compete with each other.
        """
        self.settings, self.inputs, self.outcome = settings, inputs, Outcome()
        self.study, self._runner, self._search_id = study, runner, search_id
        self.curves: Curves = {}
        """The curves of the stages so far. Of several stages of one kind, the last counts."""

    @property
    def data(self) -> Artifact:
        """The prepared data set. Its `result` has the `classes`, and the sizes of the `splits`."""
        return self.inputs.data

    @cached_property
    def params(self) -> Any:
        """The sweep file's `params` at this trial's point, as an instance of the study's `Params`."""
        try:
            return self.study.Params.model_validate(self.settings.params)
        except ValidationError as error:
            raise InfeasibleError(
                f"params: {error.errors()[0]['msg'].removeprefix('Value error, ')}"
            ) from None

    def run(self, stage: Stage, /, **inputs: Artifact) -> Artifact:
        """Return a stage's stored result, and build it first if no trial has.

        Args:
            stage: The stage, with its fields.
            inputs: The earlier results that it reads, under the names by which it reads them.
        """
        return self.run_all({0: (stage, inputs)})[0]

    def run_all[K](self, stages: Mapping[K, tuple[Stage, Files]]) -> dict[K, Artifact]:
        """Like `run`, for several stages that may be built in parallel.

        Args:
            stages: Each stage with its inputs. The results come back under the same keys.
        """
        requests = [self._request(*pair) for pair in stages.values()]
        if judged := next(
            (request for request in requests if request.stage.stops_early and self._search_id), None
        ):
            # The others wait for it, since they would be wasted if it is stopped.
            search_id, self._search_id = self._search_id, ""
            [first] = self._build([Request(judged.stage, judged.inputs, search_id, judged.code)])
            if first.state != "complete":
                self.use([first])
        artifacts = self._build(requests)
        self.use(artifacts)
        return dict(zip(stages, artifacts, strict=True))

    @contextmanager
    def without_early_stopping(self) -> Iterator[None]:
        """Let the stages of this block run to their end, and keep them out of the comparison of trials."""
        search_id, self._search_id = self._search_id, ""
        try:
            yield
        finally:
            self._search_id = search_id

    def use(self, artifacts: Sequence[Artifact]) -> None:
        """Record that the trial depends on these stages. It ends at the first that did not complete."""
        self.outcome.stages += [artifact.key for artifact in artifacts]
        self.outcome.hardware = sorted({*self.outcome.hardware, *(a.hardware for a in artifacts)} - {""})
        for artifact in artifacts:
            self.curves |= named_curves(artifact)
            if artifact.state != "complete":
                raise _Incomplete(artifact)

    def evaluate(self, function: Callable[[TrialContext], Mapping[str, float]]) -> Outcome:
        """Call a function that returns metrics, and return the outcome. An error of the runner is raised."""
        outcome = self.outcome
        try:
            outcome.metrics = {name: _number(name, value) for name, value in function(self).items()}
        except _RunnerFailed as failure:
            raise failure.args[0] from None
        except _Incomplete as incomplete:
            [artifact] = incomplete.args
            outcome.state, outcome.cause = artifact.state, f"{stage_of(artifact.key)}: {artifact.cause}"
            if artifact.state == "pruned":
                outcome.curves, outcome.planned_epochs = named_curves(artifact), artifact.result["epochs"]
        except (DivergedError, InfeasibleError) as error:
            outcome.state = "diverged" if isinstance(error, DivergedError) else "infeasible"
            outcome.cause = f"study: {error}"
        except Exception as error:
            *_, frame = traceback.extract_tb(error.__traceback__)
            where = f"{Path(frame.filename).name}, line {frame.lineno}"
            outcome.state, outcome.cause = "failed", f"study: {type(error).__name__}: {error} ({where})"
        return outcome

    def _build(self, requests: Sequence[Request]) -> list[Artifact]:
        try:
            return self._runner(requests)
        except Exception as error:
            raise _RunnerFailed(error) from error

    def _request(self, stage: Stage, inputs: Files) -> Request:
        if type(stage) not in self.study.stages:
            raise TypeError(f"add {type(stage).__name__} to the study's stages")
        for name, artifact in inputs.items():
            if not artifact.digest:  # the key would not depend on it
                raise ValueError(f"the input {name!r} has no tensors; pass its result in the stage's fields")
        code = {path: self.inputs.code.get(path) or source_digest(path) for path in stage.user_code()}
        digests = {name: artifact.digest for name, artifact in inputs.items()}
        return Request(stage, digests, code=code)


def named_curves(artifact: Artifact) -> Curves:
    """Return a stage's curves under the names that they have in a trial's outcome."""
    return {f"{stage_of(artifact.key)}.{name}": curve for name, curve in artifact.curves.items()}


def _number(name: str, value: Any) -> int | float:
    if not math.isfinite(value):
        raise DivergedError(f"{name} is NaN or infinite")
    return value if type(value) is int else float(value)
