"""The backbone stage. It runs in the driver, so a model is checked and fetched once, before any training."""

import hashlib
import time
from pathlib import Path

from hdcnn_core.backbones import BACKBONES, is_users_own
from hdcnn_core.errors import InputError
from hdcnn_core.paths import user_path
from hdcnn_core.user_code import source_digest
from sweeps.stages.specs import BackboneSpec
from sweeps.store import Artifact, Request, Store


def prepared_backbone(backbone: str, weights: bool | str, store: Store) -> tuple[Artifact | None, bool]:
    """The stage, and whether it had to be built. A built-in backbone needs none."""
    if backbone in BACKBONES and not weights:
        return None, False
    own = is_users_own(backbone)
    file = user_path(weights) if isinstance(weights, str) else None
    code = source_digest(backbone) if own else ""
    request = Request(BackboneSpec(backbone=backbone, code=code, weights=_digest(file) if file else weights))
    if backbone in BACKBONES or (own and weights is True):
        cause = f"model.pretrained: {backbone} has no published weights; leave it out, or take a timm/ model"
        return request.artifact(state="infeasible", cause=cause), False
    if stored := store.find(request.key):
        return stored, False
    started = time.perf_counter()
    content = _load(backbone, bool(weights), file)
    return store.publish(request.artifact(seconds=time.perf_counter() - started), content), True


def _digest(file: Path) -> str:
    if not file.is_file():
        raise InputError(f"model.pretrained: {file.absolute()} does not exist; give a .safetensors file")
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _load(backbone: str, pretrained: bool, file: Path | None) -> bytes:
    import safetensors.torch  # torch takes seconds, and only such a backbone needs it in the driver

    from hdcnn_core.backbones import foreign

    try:
        foreign.headless(backbone)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"model.backbone: {backbone} cannot be built ({_line(error)}); give a function or class "
            "that takes num_classes and returns an nn.Module"
        ) from error
    if not pretrained:
        return b""
    try:
        weights = foreign.pretrained_weights(backbone, file)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"model.pretrained: {file or f'the weights of {backbone}'} could not be loaded ({_line(error)}); "
            "give a .safetensors file of them, or false"
        ) from error
    return safetensors.torch.save({name: tensor.contiguous().clone() for name, tensor in weights.items()})


def _line(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]
