"""The time that a sweep's stages took, against what its trials would have taken each alone."""

from collections import Counter
from dataclasses import dataclass

from sweeps.engine.store import stage_of
from sweeps.results.stored import StoredSweep


@dataclass
class Spending:
    built: int = 0
    used: int = 0
    seconds: float = 0
    unshared_seconds: float = 0


def spending(stored: StoredSweep) -> tuple[Spending, dict[str, Spending]]:
    """In all, and by stage. A stage counts whichever run or sweep built it."""
    uses = Counter(key for trial in stored.trials for key in trial.record.stages)
    total, stages = Spending(), {stage: Spending() for stage in stored.sweep.stage_names}
    for artifact in stored.outputs.stages(sorted(uses)):
        for spent in (total, stages[stage_of(artifact.key)]):
            spent.built += 1
            spent.used += uses[artifact.key]
            spent.seconds += artifact.seconds
            spent.unshared_seconds += uses[artifact.key] * artifact.seconds
    return total, {stage: spent for stage, spent in stages.items() if spent.built}
