"""The backbone stage. It runs in the driver, so a model is checked and fetched once, before any training."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hdcnn_core.backbones import BACKBONES, Architecture, is_users_own
from hdcnn_core.backbones.inputs import InputSpec
from hdcnn_core.errors import InfeasibleError, InputError, UnavailableError
from hdcnn_core.paths import user_path
from sweeps.config.settings import Settings
from sweeps.config.sweep import Sweep
from sweeps.dotted import within
from sweeps.engine.store import Artifact, Request, Store, TrialInputs
from sweeps.sources.backbone_code import BackboneStage, code_in_keys, pins_of

if TYPE_CHECKING:
    from torch import Tensor, nn

REVISED = ("torchvision/googlenet", "torchvision/inception_v3", "torchvision/vit_h_14")
"""Releases up to 0.5 built these differently from their pretrained weights, so their stages have new keys."""


def prepared_backbone(backbone: str, weights: bool | str, store: Store) -> tuple[Artifact | None, bool]:
    """Return the stage, and whether it had to be built. A built-in backbone needs none."""
    if backbone in BACKBONES and not weights:
        return None, False
    own = is_users_own(backbone)
    file = user_path(weights) if isinstance(weights, str) else None
    spec = BackboneStage(backbone=backbone, code="", weights=_digest(file) if file else weights)
    request = Request(spec.model_copy(update={"code": code_in_keys(spec, store)}) if own else spec)
    if backbone in REVISED and not _trained_before_revision(request, store):
        request = Request(spec, {"revision": "2"})
    if backbone in BACKBONES or (own and weights is True):
        cause = f"model.pretrained: {backbone} has no published weights; leave it out, or take a timm/ model"
        return request.artifact(state="infeasible", cause=cause), False
    if stored := store.find(request.key):
        return stored if own or "input" in stored.result else _upgraded(stored, store), False
    started = time.perf_counter()
    content, result = _load(backbone, bool(weights), file)
    artifact = request.artifact(seconds=time.perf_counter() - started, result=result)
    return _noting_traced_nets(store.publish(artifact, content), store), True


def architecture_of(settings: Settings, inputs: TrialInputs) -> Architecture:
    """Return a trial's architecture. Raise `InfeasibleError` if its backbone cannot take its images."""
    m, result = settings.model, inputs.backbone.result if inputs.backbone else {}
    dropout, decided = m.head_dropout if m.head else 0, result.get("architecture", {})
    plain = Architecture(
        m.backbone, m.batch_norm, m.dropout, m.width, m.head, dropout, size=m.size, frozen=m.frozen, **decided
    )
    keeps_traced_net = inputs.data.digest in result.get("traced_on", ()) and not (m.size or m.frozen)
    if "input" not in result or keeps_traced_net:
        return plain
    spec, stored = InputSpec(**result["input"]), _stored_size(settings, inputs.data)
    seen = (m.size, m.size) if m.size else stored
    if seen and (advice := spec.advice(seen)):
        if m.size:
            raise InfeasibleError(f"model.size: {m.backbone} cannot take {m.size} pixels; {advice}")
        raise InfeasibleError(
            f"data.size: {m.backbone} cannot take {seen[1]}×{seen[0]} pixels; {advice}, here or as model.size"
        )
    found = replace(plain, every_block=spec.every_block, input_size=seen if spec.built_for_size else None)
    if not (m.size and m.weights):
        return found
    crop = spec.crop_for(m.size, min(stored)) if stored and not inputs.data.result.get("whole") else 1
    return replace(found, interpolation=spec.interpolation, crop=crop if crop < 1 else None)


def require_usable_size(sweep: Sweep, inputs_of: Callable[[Settings], TrialInputs]) -> None:
    """Raise `InputError` if no point of the sweep has a size that its backbone can take."""
    deciding = ("model", "model.backbone", "model.pretrained", "model.size", "recipe")
    names = [name for name in sweep.space.dimensions if name in deciding or within(name, "data")]
    causes = []
    for point in sweep.space.combinations(names):
        inputs = inputs_of(settings := sweep.settings(point))
        try:
            architecture_of(settings, inputs)
        except InfeasibleError as error:
            causes.append(str(error))
        else:
            if not (inputs.backbone and inputs.backbone.cause):
                return
    if causes:
        raise InputError(causes[0])


def _stored_size(settings: Settings, data: Artifact) -> tuple[int, ...] | None:
    """Return (height, width). The earliest manifests lack it."""
    if size := data.result.get("size"):
        return tuple(map(int, size.split("×")))[::-1]
    return (side, side) if (side := settings.data.size) else None


def _upgraded(stored: Artifact, store: Store) -> Artifact:
    """Add the `InputSpec` to the manifest of a stage from release 0.5 or before. It needs no download."""
    from hdcnn_core.backbones import external
    from hdcnn_core.backbones.probing import input_spec
    from hdcnn_core.backbones.uninitialized import skipping_initialization

    backbone = stored.spec["backbone"]
    with skipping_initialization():
        net = external.headless(Architecture(backbone, True, 0, **stored.result.get("architecture", {})))
    result = stored.result | {"input": asdict(input_spec(backbone, net))}
    upgraded, name, manifests = (
        stored.model_copy(update={"result": result}),
        f"{stored.key}.json",
        store.root / "manifests",
    )
    if manifests.load(name, Artifact) == stored:
        manifests.save(name, upgraded)
    store.pins.save(name, upgraded)
    return _noting_traced_nets(upgraded, store)


def _noting_traced_nets(stage: Artifact, store: Store) -> Artifact:
    """Note in the sweep's pin the data sets on which release 0.5 or before trained this backbone.

    Those base nets were cut by tracing, so the sweep's trials on that data go on cutting them that way.
    """
    if not stage.result.get("input", {}).get("every_block"):
        return stage
    data = {
        base.inputs["data"]
        for base in pins_of(store, "base")
        if base.spec["model"]["backbone"] == stage.spec["backbone"]
        and "every_block" not in base.spec["model"]
        and base.state != "infeasible"
    }
    if data:
        stage = stage.model_copy(update={"result": stage.result | {"traced_on": sorted(data)}})
        store.pins.save(f"{stage.key}.json", stage)
    return stage


def _trained_before_revision(request: Request, store: Store) -> bool:
    """True if this sweep has a base net from the unrevised stage. It then keeps that stage and its trials."""
    if not (store.pins.size(f"{request.key}.json") and (old := store.find(request.key))):
        return False
    return any(
        base.spec["model"]["backbone"] == old.spec["backbone"]
        and base.inputs.get("backbone", "") == old.digest
        and "transform_input" not in base.spec["model"]
        for base in pins_of(store, "base")
    )


def _digest(file: Path) -> str:
    if not file.is_file():
        raise InputError(f"model.pretrained: {file.absolute()} does not exist; give a .safetensors file")
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _load(backbone: str, pretrained: bool, file: Path | None) -> tuple[bytes, dict[str, Any]]:
    """Return the pretrained weights as a file, and the stage's result."""
    import safetensors.torch  # torch takes seconds, and only such a backbone needs it in the driver

    from hdcnn_core.backbones import external
    from hdcnn_core.backbones.probing import input_spec

    weights: dict[str, Tensor] = {}
    try:
        if pretrained:
            net, weights = external.pretrained_net(backbone, file)
    except InputError:
        raise
    except Exception as error:
        _checked_net(backbone)  # the fault may be the net's
        raise (InputError if file else UnavailableError)(
            f"model.pretrained: {file or f'the weights of {backbone}'} could not be loaded ({_line(error)}); "
            "give a .safetensors file of them, or false"
        ) from error
    result: dict[str, Any] = {}
    if not pretrained:
        net = _checked_net(backbone)
    if fields := external.architecture_fields(backbone, weights):
        result["architecture"] = fields
    if not is_users_own(backbone):
        result["input"] = asdict(input_spec(backbone, net))
    tensors = {name: tensor.contiguous().clone() for name, tensor in weights.items()}
    return safetensors.torch.save(tensors) if pretrained else b"", result


def _checked_net(backbone: str) -> nn.Module:
    """Return the net without trained weights, or raise `InputError` if it cannot be built."""
    from hdcnn_core.backbones import external
    from hdcnn_core.backbones.uninitialized import skipping_initialization

    try:
        fields = external.architecture_fields(backbone, {})
        with skipping_initialization(not is_users_own(backbone)):
            return external.headless(Architecture(backbone, True, 0, **fields))
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"model.backbone: {backbone} cannot be built ({_line(error)}); give a function or class "
            "that takes num_classes and returns an nn.Module"
        ) from error


def _line(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]
