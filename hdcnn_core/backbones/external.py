"""Backbones from timm, torchvision and the user's own code."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from hdcnn_core.backbones import Architecture, is_users_own
from hdcnn_core.backbones.cutting import End, cut_into_blocks
from hdcnn_core.backbones.layers import Blocks
from hdcnn_core.errors import InfeasibleError, InputError, suggestion
from hdcnn_core.user_code import imported

IMAGENET_CLASSES = 1000
PROBE_CLASSES = 1009
"""A user's net is built with this many classes, so that its classifier can be found by its width."""
MEAN, STD = "normalize.mean", "normalize.std"
"""The keys under which pretrained weights store the pixel statistics that they expect."""


def blocks(architecture: Architecture, weights: Mapping[str, Tensor] | None = None) -> Blocks:
    if architecture.width != 1 or not architecture.batch_norm:
        raise InfeasibleError("model.width and model.batch_norm can change only a built-in backbone")
    net = headless(architecture)
    if weights:
        state = net.state_dict()  # it carries the layers' versions
        state.update({name: weights[name] for name in state})
        net.load_state_dict(state)
    found = cut_into_blocks(net)
    found[-1].append(nn.Dropout(architecture.dropout))
    return found


def headless(architecture: Architecture) -> nn.Module:
    """Return the net without its classifier, with random weights. It gives a flat vector of features."""
    backbone = architecture.backbone
    library, _, name = backbone.partition("/")
    if library == "timm":
        return _timm_net(name, pretrained=False)
    if library == "torchvision":
        from hdcnn_core.backbones import torchvision_nets  # takes seconds

        return _without_classifier(torchvision_nets.build(architecture), IMAGENET_CLASSES, backbone)
    return _without_classifier(imported(backbone)(num_classes=PROBE_CLASSES), PROBE_CLASSES, backbone)


def architecture_fields(backbone: str, weights: Mapping[str, Tensor]) -> dict[str, Any]:
    """Return the fields of `Architecture` that a backbone needs for these pretrained weights, or for none."""
    if not backbone.startswith("torchvision/"):
        return {}
    from hdcnn_core.backbones import torchvision_nets

    return torchvision_nets.architecture_fields(backbone, weights)


def pretrained_weights(backbone: str, file: Path | None) -> dict[str, Tensor]:
    """Return the weights of `headless`, from a safetensors file or else from the library's publisher."""
    library, _, name = backbone.partition("/")
    if library == "torchvision":
        from hdcnn_core.backbones import torchvision_nets
    if file:
        given = safetensors.torch.load_file(file)
    elif library == "timm":
        given = _timm_net(name, pretrained=True).state_dict()
    else:
        given = torchvision_nets.published_weights(backbone)
    net = headless(Architecture(backbone, True, 0, **architecture_fields(backbone, given)))
    weights = {}
    for key, wanted in net.state_dict().items():
        if key not in given or given[key].shape != wanted.shape:
            raise InputError(
                f"model.pretrained: {file} has no {key} of shape {list(wanted.shape)}; "
                f"give weights of {backbone}"
            )
        weights[key] = given[key].to(wanted.dtype)
    if is_users_own(backbone):
        return weights
    expected = vars(net)["pretrained_cfg"] if library == "timm" else torchvision_nets.preprocessing(backbone)
    return weights | {MEAN: 255 * torch.tensor(expected["mean"]), STD: 255 * torch.tensor(expected["std"])}


def _timm_net(name: str, pretrained: bool) -> nn.Module:
    import timm  # takes seconds

    if not timm.is_model(name):
        raise InputError(
            f"model.backbone: timm has no {name}; {suggestion(name, timm.list_models(), 'timm/')}"
        )
    net: nn.Module = timm.create_model(name, pretrained=pretrained, num_classes=0)
    return net


def _without_classifier(net: nn.Module, classes: int, backbone: str) -> nn.Module:
    layers = [(name, m) for name, m in net.named_modules() if isinstance(m, nn.Linear)]
    classifiers = [name for name, layer in layers if layer.out_features == classes]
    if not classifiers:
        raise InputError(
            f"model.backbone: {backbone} must end in an nn.Linear that gives one logit per class"
        )
    net.set_submodule(classifiers[-1], End())
    return net
