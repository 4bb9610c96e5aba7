"""Trains an HD-CNN: the paper's Algorithm 1, as plain calls that ask for stages."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

from hdcnn_core.backbones import backbone_of
from hdcnn_core.training.copies import training_copies
from hdcnn_core.training.schedule import Augmentation, Schedule
from sweeps.config.settings import BaseTraining, Compression, Settings, Training
from sweeps.engine.store import Artifact, TrialInputs
from sweeps.engine.trial_context import Files, TrialContext
from sweeps.sources.backbone import architecture_of
from sweeps.sources.preprocessing import flips, scoring_views
from sweeps.stages.base import BaseStage
from sweeps.stages.compress import CompressStage
from sweeps.stages.confusion import ConfusionStage
from sweeps.stages.fine import FineStage
from sweeps.stages.finetune import FinetuneStage
from sweeps.stages.hierarchy import HierarchyStage
from sweeps.stages.shared.net_stage import Groups, Views
from sweeps.stages.zca import ZCAStage
from sweeps.studies.hdcnn.features import features
from sweeps.studies.hdcnn.given_groups import given_groups

HEAD_FAN_IN = 256
"""The default `fan_in` of a net that has a head. Without it, wide heads would get too high a rate."""
HIDDEN_HEAD: dict[str, Any] = {"epochs": 10, "lr": 0.003, "weight_decay": 0.01}
"""How a warm start trains a head that has hidden layers."""


@dataclass(frozen=True)
class ModelArtifacts:
    """The stages that hold a flat net or an HD-CNN."""

    net: dict[str, Any]
    """The fields of a `NetStage` that runs it."""
    images: Files
    """The data, with whichever it has of other splits, a ZCA, and the weights of frozen layers."""
    views: Views
    """The crops or scales on which it is scored."""
    base: Artifact
    groups: Groups = ()
    fine: dict[int, Artifact] = field(default_factory=dict)
    """By the index of their group. A group of one class has none."""

    @property
    def inputs(self) -> Files:
        return self.images | {"base": self.base} | {str(k): part for k, part in self.fine.items()}

    def gate_fields(self, settings: Settings) -> dict[str, Any]:
        """Return the fields of a `GatedStage` that scores it."""
        return {"groups": self.groups, "beta": None} | (dict(settings.gating) if self.groups else {})

    def deployed_fields(self, settings: Settings) -> dict[str, Any]:
        """Return the fields of a `DeployedModel`."""
        return self.net | self.gate_fields(settings) | {"views": self.views}


@dataclass
class TrainedModel:
    """A model, its base net alone, and the training stages that led to them."""

    flat: ModelArtifacts
    model: ModelArtifacts
    bases: list[Artifact]
    fine: dict[int, Artifact] = field(default_factory=dict)
    finetune: Artifact | None = None
    head: TrainedModel | None = None
    """The frozen net whose head the base net started from."""


def train(
    trial: TrialContext, s: Settings, splits: Artifact | None = None, before: TrainedModel | None = None
) -> TrainedModel:
    """Train a model on the data's own splits, or on `splits`.

    A model that is refitted has no images left to choose by, so it keeps the groups and the temperature of
    the one `before` it.
    """
    data, backbone = trial.data, trial.inputs.backbone
    trial.use([data, *filter(None, [backbone])])
    weights = {"backbone": backbone} if backbone and backbone.digest else {}
    images = {"data": data} | ({"splits": splits} if splits else {}) | (weights if s.model.frozen else {})
    if s.model.zca:
        images["zca"] = trial.run(ZCAStage(), data=data)
    net, batches, has_head = net_fields(s, trial.inputs), batch_fields(s, data), bool(s.model.head)
    cached = features(
        trial, net, "train", training_copies(batches["copies"], batches["flip"], batches["variation"])
    )

    # Step 1.1. A learned hierarchy needs a net that has not seen the held-out images.
    with trial.without_early_stopping():
        head = train(trial, _head_alone(s), splits, before and before.head) if s.base.warm_start else None
    start = weights | ({"head": head.flat.base} if head else {})
    base = net | _base_fields(s, batches, before)
    learned = bool(not before and s.hierarchy and (s.hierarchy.gamma or not s.hierarchy.groups))
    held_out = s.base.held_out or bool(before)
    calibrate = s.base.calibrate and not before and s.base.optimizer != "lda"
    wanted = sorted({held_out, False}) if learned else [held_out]
    bases = trial.run_all(
        {
            seen: (BaseStage(**base, held_out=seen, calibrate=calibrate and seen), images | cached | start)
            for seen in wanted
        }
    )
    flat = ModelArtifacts(net, images, scoring_views(s, trial.inputs), bases[held_out])
    trained = TrainedModel(flat, flat, list(bases.values()), head=head)
    if not (h := s.hierarchy):
        return trained

    if before:
        groups = before.model.groups
    else:
        unseen = images | cached | {"base": bases.get(False, flat.base)}
        confusion = {"confusion": trial.run(ConfusionStage(**net), **unseen)} if learned else {}
        given = given_groups(h, data.result["classes"])
        K = len(given) if given else h.K
        hierarchy = HierarchyStage(K=K, gamma=h.gamma, seed=s.seed, max_size=h.max_size, given=given)
        groups = trial.run(hierarchy, **confusion).result["groups"]

    # Step 1.2.
    if s.model.shared != backbone_of(s.model.backbone).shared:
        net = net | {"shared": s.model.shared}
    fine: dict[str, Any] = net | batches | {"training": schedule(s.fine, has_head)}
    if not s.fine.warm_classifier:
        fine |= {"warm_classifier": False, "init": s.model.init}
    trained.fine = trial.run_all(
        {
            k: (FineStage(classes=group, **fine), flat.inputs | cached)
            for k, group in enumerate(groups)
            if len(group) > 1
        }
    )
    model = replace(flat, net=net, groups=groups, fine=trained.fine)

    # Step 2.
    if s.finetune:
        loss: dict[str, Any] = {"groups": groups, "consistency": s.finetune.consistency}
        finetune = FinetuneStage(**net, **batches, **loss, training=schedule(s.finetune, has_head))
        tuned = trained.finetune = trial.run(finetune, **model.inputs, **cached)
        components = {k: tuned.part(str(k), old) for k, old in model.fine.items()}
        model = replace(model, base=tuned.part("base", model.base), fine=components)

    if s.pq or s.compression.int8:
        compress = CompressStage(
            **net, pq=s.pq, options=s.compression if s.pq else Compression(int8=True), seed=s.seed
        )
        shared = {"data": data, "base": model.base} | (weights if s.model.frozen else {})
        components = trial.run_all({k: (compress, shared | {"component": c}) for k, c in model.fine.items()})
        model = replace(model, fine=components)
    trained.model = model
    return trained


def _base_fields(s: Settings, batches: dict[str, Any], before: TrainedModel | None) -> dict[str, Any]:
    """Return the fields of a `BaseStage` that decide how it is fitted."""
    scale = {"logit_scale": before.flat.base.result.get("logit_scale", 1)} if before else {}
    if s.base.optimizer == "lda":  # no schedule or seed changes its result
        return (
            batches
            | scale
            | {"training": Schedule(1, None, 2, 1, 0), "shrinkage": s.base.shrinkage, "seed": 0}
        )
    training = schedule(s.base, bool(s.model.head))
    return batches | scale | {"training": training, "init": s.model.init}


def _head_alone(s: Settings) -> Settings:
    """Return the settings that train only the head. A linear one is fitted in closed form."""
    hidden = {"optimizer": "adamw", **HIDDEN_HEAD} if s.model.head else {"optimizer": "lda"}
    base = BaseTraining(shrinkage=s.base.shrinkage, held_out=s.base.held_out and not s.hierarchy, **hidden)
    copies = s.augment.copies if s.model.frozen else None
    return s.model_copy(
        update={
            "model": s.model.model_copy(update={"frozen": "all"}),
            "augment": s.augment.model_copy(update={"copies": copies or 1}),
            "base": base,
            "hierarchy": None,
        }
    )


def net_fields(s: Settings, inputs: TrialInputs) -> dict[str, Any]:
    """Return the fields of a `NetStage`."""
    return {"model": architecture_of(s, inputs), "code": inputs.backbone_code}


def batch_fields(s: Settings, data: Artifact) -> dict[str, Any]:
    """Return the fields of a `TrainingStage` that decide its batches."""
    a, (flip, vertical) = s.augment, flips(s, data)
    augmentation = Augmentation(
        flip and a.alternate, a.scale, a.cutout, a.rotate, vertical, a.custom, a.color, a.mixup
    )
    copies = (a.copies or 0) * bool(s.model.frozen)
    return {"flip": flip, "variation": augmentation, "seed": s.seed, "copies": copies}


def schedule(training: Training, has_head: bool) -> Schedule:
    """Return a section's schedule. Where iterations replace epochs, the epochs must not reach a key."""
    given: dict[str, Any] = dict(training) | ({"epochs": 1.0} if training.iterations else {})
    if has_head and training.optimizer != "sgd":
        given["fan_in"] = training.fan_in or HEAD_FAN_IN
    return Schedule(**{f.name: given[f.name] for f in fields(Schedule) if f.name in given})
