"""Trains an HD-CNN: the paper's Algorithm 1, as plain calls that ask for stages."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

from hdcnn_core.backbones import backbone_of
from hdcnn_core.training.schedule import Augmentation, Schedule
from sweeps.config.settings import Compression, Settings, Training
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
from sweeps.studies.hdcnn.given_groups import given_groups

HEAD_FAN_IN = 256
"""The default `fan_in` of a net that has a head. Without it, wide heads would get too high a rate."""


@dataclass(frozen=True)
class ModelArtifacts:
    """The stages that hold a flat net or an HD-CNN."""

    net: dict[str, Any]
    """The fields of a `NetStage` that runs it."""
    images: Files
    """The data, and its ZCA if it has one."""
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


def train_ensemble(trial: TrialContext) -> list[TrainedModel]:
    """Train one model for each member of the trial's ensemble, with consecutive seeds."""
    s = trial.settings
    return [train(trial, s.model_copy(update={"seed": s.seed + n})) for n in range(s.ensemble)]


def train(trial: TrialContext, s: Settings) -> TrainedModel:
    data, backbone = trial.data, trial.inputs.backbone
    trial.use([data, *filter(None, [backbone])])
    images = {"data": data}
    if s.model.zca:
        images["zca"] = trial.run(ZCAStage(), data=data)
    net, batches, has_head = net_fields(s, trial.inputs), batch_fields(s, data), bool(s.model.head)

    # Step 1.1. A learned hierarchy needs a net that has not seen the held-out images.
    weights = {"backbone": backbone} if backbone and backbone.digest else {}
    base: dict[str, Any] = net | batches | {"training": schedule(s.base, has_head), "init": s.model.init}
    learned = bool(s.hierarchy and (s.hierarchy.gamma or not s.hierarchy.groups))
    wanted = sorted({s.base.held_out, False}) if learned else [s.base.held_out]
    bases = trial.run_all({seen: (BaseStage(**base, held_out=seen), images | weights) for seen in wanted})
    flat = ModelArtifacts(net, images, scoring_views(s, trial.inputs), bases[s.base.held_out])
    trained = TrainedModel(flat, flat, list(bases.values()))
    if not (h := s.hierarchy):
        return trained

    confusion = (
        {"confusion": trial.run(ConfusionStage(**net), **images, base=bases[False])} if learned else {}
    )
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
            k: (FineStage(classes=group, **fine), flat.inputs)
            for k, group in enumerate(groups)
            if len(group) > 1
        }
    )
    model = replace(flat, net=net, groups=groups, fine=trained.fine)

    # Step 2.
    if s.finetune:
        loss = {"groups": groups, "consistency": s.finetune.consistency}
        finetune = FinetuneStage(**net, **batches, **loss, training=schedule(s.finetune, has_head))
        tuned = trained.finetune = trial.run(finetune, **model.inputs)
        components = {k: tuned.part(str(k), old) for k, old in model.fine.items()}
        model = replace(model, base=tuned.part("base", model.base), fine=components)

    if s.pq or s.compression.int8:
        compress = CompressStage(
            **net, pq=s.pq, options=s.compression if s.pq else Compression(int8=True), seed=s.seed
        )
        shared = {"data": data, "base": model.base}
        components = trial.run_all({k: (compress, shared | {"component": c}) for k, c in model.fine.items()})
        model = replace(model, fine=components)
    trained.model = model
    return trained


def net_fields(s: Settings, inputs: TrialInputs) -> dict[str, Any]:
    """Return the fields of a `NetStage`."""
    return {"model": architecture_of(s, inputs), "code": inputs.backbone_code}


def batch_fields(s: Settings, data: Artifact) -> dict[str, Any]:
    """Return the fields of a `TrainingStage` that decide its batches."""
    a, (flip, vertical) = s.augment, flips(s, data)
    augmentation = Augmentation(
        flip and a.alternate, a.scale, a.cutout, a.rotate, vertical, a.custom, a.color, a.mixup
    )
    return {"flip": flip, "variation": augmentation, "seed": s.seed}


def schedule(training: Training, has_head: bool) -> Schedule:
    """Return a section's schedule. Where iterations replace epochs, the epochs must not reach a key."""
    given: dict[str, Any] = dict(training) | ({"epochs": 1.0} if training.iterations else {})
    if has_head and training.optimizer == "muon":
        given["fan_in"] = training.fan_in or HEAD_FAN_IN
    return Schedule(**{f.name: given[f.name] for f in fields(Schedule) if f.name in given})
