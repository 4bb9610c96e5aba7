"""What a user's own study is made of. docs/extending.md shows how to use it."""

from hdcnn_core.errors import DivergedError, InfeasibleError
from sweeps.engine.context import StageContext
from sweeps.engine.estimate import Estimate, EstimateContext
from sweeps.engine.frozen import FrozenModel
from sweeps.engine.metric import Metric
from sweeps.engine.sampler import Sampler, Suggestion
from sweeps.engine.stage import Stage, StageOutput
from sweeps.engine.store import Artifact
from sweeps.engine.study import Study
from sweeps.engine.trial_context import TrialContext

__all__ = [
    "Artifact",
    "DivergedError",
    "Estimate",
    "EstimateContext",
    "FrozenModel",
    "InfeasibleError",
    "Metric",
    "Sampler",
    "Stage",
    "StageContext",
    "StageOutput",
    "Study",
    "Suggestion",
    "TrialContext",
]
