"""The HD-CNN study: the paper's Algorithm 1, as plain calls that ask for stages."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

from hdcnn_core.backbones import Architecture, backbone_of
from hdcnn_core.training.schedule import Augmentation, Schedule
from sweeps.config.settings import Compression, Hierarchy, Settings, Training
from sweeps.engine.stage_client import Files, StageClient
from sweeps.engine.store import Artifact, TrialInputs
from sweeps.sources.backbone import architecture_fields
from sweeps.sources.preprocessing import flips, scoring_views
from sweeps.stages import specs
from sweeps.studies.hdcnn.given_groups import given_groups

HEAD_FAN_IN = 256
"""The `fan_in` of a net that has a head, unless it is set. Wide heads would otherwise lose by their rate."""


@dataclass(frozen=True)
class ModelArtifacts:
    """The stages that hold a flat net or an HD-CNN."""

    net: dict[str, Any]
    """The fields of a `NetSpec` that runs it."""
    images: Files
    """The data, and its ZCA if it has one."""
    views: int | tuple[float, ...]
    """The crops or scales on which it is scored."""
    base: Artifact
    groups: specs.Groups = ()
    fine: dict[int, Artifact] = field(default_factory=dict)
    """By the index of their group. A group of one class has none."""

    @property
    def inputs(self) -> Files:
        return self.images | {"base": self.base} | {str(k): part for k, part in self.fine.items()}


@dataclass
class TrainedModel:
    """A model, and the training that led to it."""

    flat: ModelArtifacts
    model: ModelArtifacts
    bases: list[Artifact]
    fine: dict[int, Artifact] = field(default_factory=dict)
    finetune: Artifact | None = None


def build(s: Settings, origin: TrialInputs, ask: StageClient) -> TrainedModel:
    ask.take([origin.data, *filter(None, [origin.backbone])])
    images = {"data": origin.data}
    if s.model.zca:
        images["zca"] = ask.one(specs.ZCASpec(), **images)
    net, training, headed = net_fields(s, origin), batch_fields(s, origin), bool(s.model.head)

    # Step 1.1. The hierarchy needs a net that has not seen the held-out images.
    weights = {"backbone": origin.backbone} if origin.backbone and origin.backbone.digest else {}
    spec = specs.BaseSpec(**net, **training, training=schedule(s.base, headed), init=s.model.init)
    learned = bool(s.hierarchy and (s.hierarchy.gamma or not s.hierarchy.groups))
    wanted = sorted({s.base.held_out, False}) if learned else [s.base.held_out]
    bases = ask.each((seen, spec.model_copy(update={"held_out": seen}), images | weights) for seen in wanted)
    flat = ModelArtifacts(net, images, scoring_views(s, origin), bases[s.base.held_out])
    history = TrainedModel(flat, flat, list(bases.values()))
    if not s.hierarchy:
        return history

    confusion = (
        {"confusion": ask.one(specs.ConfusionSpec(**net), **images, base=bases[False])} if learned else {}
    )
    groups = ask.one(_hierarchy(s.hierarchy, origin.data, s.seed), **confusion).result["groups"]

    # Step 1.2.
    if s.model.shared != backbone_of(s.model.backbone).shared:
        net = net | {"shared": s.model.shared}
    fine: dict[str, Any] = net | training | {"training": schedule(s.fine, headed)}
    if not s.fine.warm_classifier:
        fine |= {"warm_classifier": False, "init": s.model.init}
    history.fine = ask.each(
        (k, specs.FineSpec(classes=group, **fine), flat.inputs)
        for k, group in enumerate(groups)
        if len(group) > 1
    )
    model = replace(flat, net=net, groups=groups, fine=history.fine)

    # Step 2.
    if s.finetune:
        loss = {"groups": groups, "consistency": s.finetune.consistency}
        tuned = history.finetune = ask.one(
            specs.FinetuneSpec(**net, **training, **loss, training=schedule(s.finetune, headed)),
            **model.inputs,
        )
        model = replace(
            model,
            base=tuned.part("base", model.base),
            fine={k: tuned.part(str(k), old) for k, old in model.fine.items()},
        )

    if s.pq or s.compression.int8:
        options = s.compression if s.pq else Compression(int8=True)
        compress = specs.CompressSpec(**net, pq=s.pq, options=options, seed=s.seed)
        beside = {"data": origin.data, "base": model.base}
        model = replace(
            model, fine=ask.each((k, compress, beside | {"component": c}) for k, c in model.fine.items())
        )
    history.model = model
    return history


def net_fields(s: Settings, origin: TrialInputs) -> dict[str, Any]:
    m = s.model
    dropout, decided = m.head_dropout if m.head else 0, architecture_fields(origin.backbone)
    architecture = Architecture(m.backbone, m.batch_norm, m.dropout, m.width, m.head, dropout, **decided)
    return {"model": architecture, "code": origin.code}


def batch_fields(s: Settings, origin: TrialInputs) -> dict[str, Any]:
    a = s.augment
    flip, vertical = flips(s, origin.data)
    variation = Augmentation(flip and a.alternate, a.scale, a.cutout, a.rotate, vertical)
    return {"flip": flip, "variation": variation, "seed": s.seed}


def _hierarchy(hierarchy: Hierarchy, data: Artifact, seed: int) -> specs.HierarchySpec:
    given = given_groups(hierarchy, data.result["classes"])
    K = len(given) if given else hierarchy.K
    return specs.HierarchySpec(
        K=K, gamma=hierarchy.gamma, seed=seed, max_size=hierarchy.max_size, given=given
    )


def schedule(training: Training, headed: bool) -> Schedule:
    """Where iterations take the place of epochs, the epochs must not reach a key."""
    given: dict[str, Any] = dict(training) | ({"epochs": 1.0} if training.iterations else {})
    if headed and training.optimizer == "muon":
        given["fan_in"] = training.fan_in or HEAD_FAN_IN
    return Schedule(**{f.name: given[f.name] for f in fields(Schedule) if f.name in given})
