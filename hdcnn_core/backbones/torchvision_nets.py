"""Builds torchvision's models as torchvision does for their published weights, without downloading those."""

import math
from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn
from torchvision import models

from hdcnn_core.backbones import Architecture
from hdcnn_core.errors import InputError, suggestion

INCEPTIONS = ("googlenet", "inception_v3")
VIT_SIZE = 224


def build(architecture: Architecture) -> nn.Module:
    """Return the model with its classifier, and random weights."""
    if (name := _name(architecture.backbone)) not in (known := models.list_models(models)):
        raise InputError(
            f"model.backbone: torchvision has no {name}; {suggestion(name, known, 'torchvision/')}"
        )
    options: dict[str, Any] = {"image_size": architecture.image_size} if architecture.image_size else {}
    if name in INCEPTIONS:
        options["aux_logits"] = architecture.aux_logits
        options["transform_input"] = architecture.transform_input
        options["init_weights"] = not architecture.transform_input  # pretrained weights will replace them
    net: nn.Module = models.get_model(name, **options)
    return net


def architecture_fields(backbone: str, weights: Mapping[str, Tensor]) -> dict[str, Any]:
    """Return the fields of `Architecture` that a model needs for these pretrained weights, or for none."""
    name = _name(backbone)
    if name in INCEPTIONS:  # no loss here uses the auxiliary classifiers
        return {"aux_logits": False, "transform_input": bool(weights)}
    if name.startswith("vit_") and {"conv_proj.weight", "encoder.pos_embedding"} <= weights.keys():
        patches = weights["encoder.pos_embedding"].shape[1] - 1
        size = math.isqrt(patches) * weights["conv_proj.weight"].shape[-1]
        return {} if size == VIT_SIZE else {"image_size": size}
    return {}


def published_weights(backbone: str) -> dict[str, Tensor]:
    """Download the default weights, or read them from torch's cache."""
    return dict(models.get_model(_name(backbone), weights="DEFAULT").state_dict())


def preprocessing(backbone: str) -> dict[str, Any]:
    """Return the default weights' `mean`, `std`, `interpolation`, `crop` ratio and image `size`."""
    transform = models.get_model_weights(_name(backbone)).DEFAULT.transforms()
    return {
        "mean": transform.mean,
        "std": transform.std,
        "interpolation": transform.interpolation.value,
        "crop": transform.crop_size[0] / transform.resize_size[0],
        "size": transform.crop_size[0],
    }


def _name(backbone: str) -> str:
    return backbone.removeprefix("torchvision/")
