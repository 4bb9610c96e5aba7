"""Trains a trial's models on each fold, and once more on all images for a finalist."""

from sweeps.config.settings import Settings
from sweeps.engine.store import Artifact
from sweeps.engine.trial_context import TrialContext
from sweeps.sources.data import GROUPS
from sweeps.stages.folds import FoldsStage
from sweeps.stages.refit import RefitStage
from sweeps.studies.hdcnn.pipeline import TrainedModel, train

ENOUGH_IMAGES, DEFAULT_FOLDS = 2000, 3
"""With fewer validation images, a 10% error has a 95% interval of over 1.3 points to either side."""


def fold_count(settings: Settings, data: Artifact) -> int:
    """Return the number of folds, or 1 for the data's own validation split."""
    if settings.folds != "auto":
        return settings.folds
    return DEFAULT_FOLDS if data.result["splits"]["validation"] < ENOUGH_IMAGES else 1


def is_refitted(settings: Settings, data: Artifact) -> bool:
    """By default a cross-validated finalist is, since no fold's model has seen enough of the images."""
    return fold_count(settings, data) > 1 if settings.refit is None else settings.refit


def folds_of(trial: TrialContext) -> Artifact | None:
    data = trial.data
    if (count := fold_count(trial.settings, data)) == 1:
        return None
    groups = {"groups": data.part(GROUPS, data)} if GROUPS in data.parts else {}
    return trial.run(FoldsStage(folds=count), data=data, **groups)


def train_ensemble(trial: TrialContext, fold: int = 0) -> list[TrainedModel]:
    """Train one model for each member of the trial's ensemble. The first fold's are the trial's own."""
    folds = folds_of(trial)
    return [train(trial, s, folds and folds.part(str(fold), folds)) for s in _members(trial.settings)]


def final_ensemble(trial: TrialContext) -> list[TrainedModel]:
    """Return the models that a finalist is tested, timed and exported with."""
    own = train_ensemble(trial)
    if not is_refitted(trial.settings, trial.data):
        return own
    splits = trial.run(RefitStage(), data=trial.data)
    with trial.without_early_stopping():
        return [
            train(trial, s, splits, model) for s, model in zip(_members(trial.settings), own, strict=True)
        ]


def _members(s: Settings) -> list[Settings]:
    return [s.model_copy(update={"seed": s.seed + n}) for n in range(s.ensemble)]
