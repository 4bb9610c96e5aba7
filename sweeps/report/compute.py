"""The time that a sweep's stages took, and the time they would have taken without sharing."""

from collections import Counter
from dataclasses import dataclass

from sweeps.engine.store import stage_of
from sweeps.results.stored import StoredSweep


@dataclass
class ComputeCost:
    built: int = 0
    used: int = 0
    seconds: float = 0
    unshared_seconds: float = 0


def compute_costs(stored: StoredSweep) -> tuple[ComputeCost, dict[str, ComputeCost]]:
    """Return the total, and the cost of each kind of stage. A stage counts whichever sweep built it."""
    uses = Counter(key for trial in stored.trials for key in trial.record.stages)
    total, stages = ComputeCost(), {stage: ComputeCost() for stage in stored.sweep.stage_names}
    for artifact in stored.outputs.stages(sorted(uses)):
        for cost in (total, stages[stage_of(artifact.key)]):
            cost.built += 1
            cost.used += uses[artifact.key]
            cost.seconds += artifact.seconds
            cost.unshared_seconds += uses[artifact.key] * artifact.seconds
    return total, {stage: cost for stage, cost in stages.items() if cost.built}
