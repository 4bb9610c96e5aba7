"""What a trial's driver is told. It imports neither torch nor Optuna."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sweeps.asking import Outcome, Runner
from sweeps.fc.screening import Screening, run_screening
from sweeps.settings import Settings
from sweeps.stages.specs import BaseSpec
from sweeps.store import Artifact, Origin, Request
from sweeps.trial import run_trial


@dataclass(frozen=True)
class Order:
    settings: Settings
    origin: Origin
    screening: Screening | None = None
    race: str = ""
    """Its search, if it may be stopped early."""

    def run(self, runner: Runner) -> Outcome:
        def racing(requests: Sequence[Request]) -> list[Artifact]:
            return runner(
                [replace(r, race=self.race) if isinstance(r.spec, BaseSpec) else r for r in requests]
            )

        if self.screening:
            return run_screening(self.settings, self.screening, self.origin, runner)
        return run_trial(self.settings, self.origin, racing)
