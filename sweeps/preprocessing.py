"""How a trial's model sees an image, when it is scored and once it is exported."""

import json

from hdcnn_core.backbones import backbone_of
from hdcnn_core.deploy.description import Preprocessing
from sweeps.settings import Settings
from sweeps.store import Artifact, Origin, Store


def scoring_views(settings: Settings, origin: Origin) -> int | tuple[float, ...]:
    """Return the `views` of the stages that score this trial."""
    return settings.viewing


def exported_preprocessing(
    settings: Settings, origin: Origin, store: Store, zca: str | None
) -> Preprocessing:
    """Return the preprocessing of the trial's export, in which `zca` names the whitening's file."""
    size = _size(store, origin.data)
    crop, reach = backbone_of(settings.model.backbone).window(size)
    return Preprocessing(size, zca, crop, reach, scoring_views(settings, origin))


def _size(store: Store, data: Artifact) -> tuple[int, ...]:
    """(height, width). Manifests of early releases lack it, but the safetensors header has it."""
    if size := data.result.get("size"):
        return tuple(map(int, size.split("×")))[::-1]
    length = int.from_bytes(store.read_part(data.digest, 0, 8, bool), "little")
    return tuple(json.loads(store.read_part(data.digest, 8, length, bool))["images"]["shape"][1:3])
