"""The time that a sweep's stages took, against what its trials would have taken each alone."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from sweeps.engine.store import stage_of
from sweeps.results.records import Trial
from sweeps.results.stored_outputs import StoredOutputs
from sweeps.stages.specs import VERSIONS


@dataclass
class Spending:
    built: int = 0
    used: int = 0
    seconds: float = 0
    unshared_seconds: float = 0


def spending(trials: Iterable[Trial], evidence: StoredOutputs) -> tuple[Spending, dict[str, Spending]]:
    """In all, and by stage. A stage counts whichever run or sweep built it."""
    uses = Counter(key for trial in trials for key in trial.record.stages)
    total, stages = Spending(), {stage: Spending() for stage in VERSIONS}
    for artifact in evidence.stages(sorted(uses)):
        for spent in (total, stages[stage_of(artifact.key)]):
            spent.built += 1
            spent.used += uses[artifact.key]
            spent.seconds += artifact.seconds
            spent.unshared_seconds += uses[artifact.key] * artifact.seconds
    return total, {stage: spent for stage, spent in stages.items() if spent.built}
