"""What a trial's driver is told. It imports neither torch nor Optuna."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sweeps.config.settings import Settings
from sweeps.engine.stage_client import Outcome, Runner
from sweeps.engine.store import Artifact, Request, TrialInputs
from sweeps.stages.specs import BaseSpec
from sweeps.studies.fc.screening import Screening, run_screening
from sweeps.studies.hdcnn.evaluation import run_trial


@dataclass(frozen=True)
class TrialJob:
    settings: Settings
    origin: TrialInputs
    screening: Screening | None = None
    search_id: str = ""
    """Its search, if it may be stopped early."""

    def run(self, runner: Runner) -> Outcome:
        def racing(requests: Sequence[Request]) -> list[Artifact]:
            return runner(
                [
                    replace(r, search_id=self.search_id) if isinstance(r.spec, BaseSpec) else r
                    for r in requests
                ]
            )

        if self.screening:
            return run_screening(self.settings, self.screening, self.origin, runner)
        return run_trial(self.settings, self.origin, racing)
