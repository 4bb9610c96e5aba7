"""Scores a trial's model, or the average of its ensemble, on the validation or the test split."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Literal, cast

from hdcnn_core.training.copies import CENTRE, scoring_copies
from sweeps.engine.stage import Curves
from sweeps.engine.store import Artifact
from sweeps.engine.trial_context import Files, TrialContext, named_curves
from sweeps.stages.average import AverageStage
from sweeps.stages.final_test import FinalTestStage
from sweeps.stages.outputs import OutputsStage
from sweeps.stages.pool import PoolStage
from sweeps.stages.rank import RankStage
from sweeps.stages.score import ScoreStage
from sweeps.stages.shared.scoring import MoreMetrics
from sweeps.stages.shared.tasks import TRAINING_PASSES
from sweeps.studies.hdcnn.costs import model_costs, recounted, trained_flops, zca_costs
from sweeps.studies.hdcnn.features import features
from sweeps.studies.hdcnn.pipeline import ModelArtifacts, TrainedModel, net_fields
from sweeps.studies.hdcnn.resampling import final_ensemble, folds_of, train_ensemble


def validate(trial: TrialContext, more: MoreMetrics) -> dict[str, float]:
    """Train the model, and return its validation metrics and its costs."""
    settings, outcome = trial.settings, trial.outcome

    folds = folds_of(trial)

    def score(model: ModelArtifacts) -> tuple[Artifact, Artifact]:
        cached = _scored_features(trial, model, "train")
        outputs = trial.run(OutputsStage(**model.net, views=model.views), **model.inputs, **cached)
        keep = settings.ensemble > 1 or bool(folds)
        stage = ScoreStage(**model.gate_fields(settings), keep=keep, more_metrics=more)
        labels = {name: model.images[name] for name in model.images.keys() & {"data", "splits"}}
        return outputs, trial.run(stage, **labels, outputs=outputs)

    members = [recounted(trial, member) for member in train_ensemble(trial)]
    first, scores, costs = members[0], [], Counter[str]()
    for member in members:
        outputs, scored = score(member.model)
        scores.append(scored)
        costs.update(model_costs(member, outputs, scored.result["share_run"]))
    costs.update(zca_costs(first.flat.images.get("zca")))
    if folds:
        metrics = _cross_validated(trial, folds, lambda model: score(model)[1], more)
    else:
        metrics = _averaged(trial, scores, "validation", more)
        if first.finetune:  # its coarse component is no longer the base net
            metrics["base_val_error"] = score(first.flat)[1].result["errors"]["val_error"]
    batch = min(settings.base.batch_size, sum(trial.data.result["splits"][s] for s in ("fit", "held_out")))
    per_step = TRAINING_PASSES * trained_flops(first.flat.base) * batch
    outcome.equal_iterations = max(1, round(costs["train_flops"] / per_step))
    outcome.curves, outcome.counts_zca = _curves(first), settings.model.zca
    return metrics | dict(costs)


def test(trial: TrialContext, more: MoreMetrics) -> dict[str, float]:
    """Return the trained model's metrics on the test split."""

    def score(model: ModelArtifacts) -> Artifact:
        fields, keep = model.deployed_fields(trial.settings), trial.settings.ensemble > 1
        cached = _scored_features(trial, model, "test")
        return trial.run(FinalTestStage(**fields, keep=keep, more_metrics=more), **model.inputs, **cached)

    members = final_ensemble(trial)
    metrics = _averaged(trial, [score(member.model) for member in members], "test", more)
    if members[0].finetune:
        metrics["base_test_error"] = score(members[0].flat).result["errors"]["test_error"]
    return metrics


def score_on_sample(trial: TrialContext, images: int) -> dict[str, float]:
    """Return a cheap estimate of a frozen backbone's worth. A later trial reuses the sample's features."""
    trial.use([trial.data, backbone := cast("Artifact", trial.inputs.backbone)])
    net = net_fields(trial.settings.with_head(()), trial.inputs)
    stage, sample = (
        RankStage(**net, shrinkage=trial.settings.base.shrinkage),
        features(trial, net, images, [CENTRE]),
    )
    found = trial.run(stage, data=trial.data, backbone=backbone, **sample).result
    return {"screened_val_error": found["error"], "screened_log_loss": found["log_loss"]}


def _scored_features(trial: TrialContext, model: ModelArtifacts, images: Literal["train", "test"]) -> Files:
    copies = scoring_copies(model.views) if trial.settings.augment.copies else []
    return features(trial, model.net, images, copies)


def _cross_validated(
    trial: TrialContext, folds: Artifact, score: Callable[[ModelArtifacts], Artifact], more: MoreMetrics
) -> dict[str, float]:
    """Return the metrics of all folds' predictions. Only the first fold can stop a trial early."""
    count, scores = len(folds.parts), dict[str, Artifact]()
    with trial.without_early_stopping():
        for fold in range(count):
            members = train_ensemble(trial, fold)
            scores |= {f"{fold}/{n}": score(member.model) for n, member in enumerate(members)}
            scores[f"base/{fold}"] = score(members[0].flat)
    stage = PoolStage(folds=count, members=trial.settings.ensemble, more_metrics=more)
    trial.outcome.stages = list(dict.fromkeys(trial.outcome.stages))
    return dict(trial.run(stage, data=trial.data, splits=folds, **scores).result["errors"])


def _averaged(
    trial: TrialContext, scores: Sequence[Artifact], split: Literal["validation", "test"], more: MoreMetrics
) -> dict[str, float]:
    """Return the metrics of the members' average. The base net's error is the first member's."""
    metrics = dict(scores[0].result["errors"])
    if len(scores) > 1:
        members = {str(number): score for number, score in enumerate(scores)}
        metrics |= trial.run(AverageStage(split=split, more_metrics=more), data=trial.data, **members).result[
            "errors"
        ]
    return metrics


def _curves(trained: TrainedModel) -> Curves:
    curves = named_curves(trained.flat.base)
    if losses := [component.curves["train_loss"] for component in trained.fine.values()]:
        curves["fine.train_loss"] = [sum(epoch) / len(epoch) for epoch in zip(*losses, strict=False)]
    if trained.finetune:
        curves |= named_curves(trained.finetune)
    return curves
