"""The backbone stage. It runs in the driver, so a model is checked and fetched once, before any training."""

import hashlib
import time
from pathlib import Path
from typing import Any

from hdcnn_core.backbones import BACKBONES, Architecture, is_users_own
from hdcnn_core.errors import InputError
from hdcnn_core.paths import user_path
from sweeps.config.settings import Settings
from sweeps.engine.store import Artifact, Request, Store, TrialInputs
from sweeps.sources.backbone_code import BackboneStage, code_in_keys, pins_of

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
        return stored, False
    started = time.perf_counter()
    content, fields = _load(backbone, bool(weights), file)
    result = {"architecture": fields} if fields else {}
    artifact = request.artifact(seconds=time.perf_counter() - started, result=result)
    return store.publish(artifact, content), True


def architecture_of(settings: Settings, inputs: TrialInputs) -> Architecture:
    """Return a trial's architecture, with the fields that the backbone stage has decided."""
    m, decided = settings.model, inputs.backbone.result.get("architecture", {}) if inputs.backbone else {}
    dropout = m.head_dropout if m.head else 0
    return Architecture(m.backbone, m.batch_norm, m.dropout, m.width, m.head, dropout, size=m.size, **decided)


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
    """Return the pretrained weights as a file, and the fields of `Architecture` that they need."""
    import safetensors.torch  # torch takes seconds, and only such a backbone needs it in the driver

    from hdcnn_core.backbones import external

    try:
        fields = external.architecture_fields(backbone, {})
        external.headless(Architecture(backbone, True, 0, **fields))
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"model.backbone: {backbone} cannot be built ({_line(error)}); give a function or class "
            "that takes num_classes and returns an nn.Module"
        ) from error
    if not pretrained:
        return b"", fields
    try:
        weights = external.pretrained_weights(backbone, file)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"model.pretrained: {file or f'the weights of {backbone}'} could not be loaded ({_line(error)}); "
            "give a .safetensors file of them, or false"
        ) from error
    content = safetensors.torch.save({name: tensor.contiguous().clone() for name, tensor in weights.items()})
    return content, external.architecture_fields(backbone, weights)


def _line(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]
