"""Builds timm's models without their classifiers."""

import contextlib
from collections.abc import Mapping
from functools import partial
from typing import Any

import huggingface_hub
import timm
from huggingface_hub.errors import HfHubHTTPError
from torch import Tensor, nn

from hdcnn_core.errors import InputError, suggestion

CONNECT_SECONDS = 2


def build(name: str, size: tuple[int, ...] | None = None) -> nn.Module:
    """Return the model with random weights. Only a transformer takes a `size`."""
    return _create(name, img_size=size)


def resampled(name: str, size: tuple[int, ...], weights: Mapping[str, Tensor]) -> nn.Module:
    """Return a transformer for this size. timm adapts the weights to it, as it does published ones."""
    net = _create(name, img_size=size, pretrained=True, pretrained_cfg_overlay={"state_dict": dict(weights)})
    del vars(net)["pretrained_cfg"]["state_dict"]  # a second copy of the weights
    return net


def published(name: str) -> nn.Module:
    """Return the model with its published weights. Cached ones are used without asking the hub."""
    _require_model(name)
    config = timm.models.get_pretrained_cfg(name)
    if config and config.hf_hub_id:
        repository, _, revision = config.hf_hub_id.partition("@")
        cached = partial(huggingface_hub.try_to_load_from_cache, repository, revision=revision or None)
        files = _weight_files(config.hf_hub_filename)
        path = next((path for path in map(cached, files) if isinstance(path, str)), None)
        if not path:
            _require_hub(huggingface_hub.hf_hub_url(repository, files[0], revision=revision or None))
        elif path.endswith((".safetensors", ".bin")):
            return _create(name, pretrained=True, pretrained_cfg_overlay={"file": path, "custom_load": False})
    return _create(name, pretrained=True)


def preprocessing(net: nn.Module) -> dict[str, Any]:
    """Return the publisher's `mean`, `std`, `interpolation`, `crop` ratio and image `size`."""
    config = vars(net)["pretrained_cfg"]
    return {
        **{key: config[key] for key in ("mean", "std", "interpolation")},
        "crop": config["crop_pct"],
        "size": config["input_size"][-1],
    }


def _create(name: str, **options: Any) -> nn.Module:
    _require_model(name)
    net: nn.Module = timm.create_model(name, num_classes=0, **options)
    return net


def _weight_files(named: str | None) -> list[str]:
    """Return the files of a hub repository in which timm looks for the weights, in its order."""
    file = named or "pytorch_model.bin"
    safe = file.replace("pytorch_model.bin", "model.safetensors")
    return [safe, file.replace(".bin", ".safetensors"), file]


def _require_hub(url: str) -> None:
    """Ask the hub once, since a download retries for half a minute when there is no network."""
    timeouts: Any = (CONNECT_SECONDS, huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT)  # to connect, to answer
    with contextlib.suppress(HfHubHTTPError):  # it answered, and timm may find the weights in another file
        huggingface_hub.get_hf_file_metadata(url, timeout=timeouts)


def _require_model(name: str) -> None:
    if not timm.is_model(name):
        raise InputError(
            f"model.backbone: timm has no {name}; {suggestion(name, timm.list_models(), 'timm/')}"
        )
