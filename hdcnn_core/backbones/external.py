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
from hdcnn_core.backbones.uninitialized import skipping_initialization
from hdcnn_core.errors import InfeasibleError, InputError
from hdcnn_core.user_code import imported

IMAGENET_CLASSES = 1000
PROBE_CLASSES = 1009
"""A user's net is built with this many classes, so that its classifier can be found by its width."""
MEAN, STD = "normalize.mean", "normalize.std"
"""The keys under which pretrained weights store the pixel statistics that they expect."""


def blocks(architecture: Architecture, weights: Mapping[str, Tensor] | None = None) -> Blocks:
    if architecture.width != 1 or not architecture.batch_norm:
        raise InfeasibleError("model.width and model.batch_norm can change only a built-in backbone")
    if architecture.every_block:
        from hdcnn_core.backbones.families import cut_at_every_block  # takes seconds

        with skipping_initialization(bool(weights)):
            net = headless(architecture, weights)
        found = cut_at_every_block(net, architecture.input_size)
    else:  # initialised even if pretrained: the seeded training that follows depends on the random state
        found = cut_into_blocks(headless(architecture, weights))
    found[-1].append(nn.Dropout(architecture.dropout))
    return found


def headless(architecture: Architecture, weights: Mapping[str, Tensor] | None = None) -> nn.Module:
    """Return the net without its classifier, with these weights or random ones. It gives flat features."""
    backbone, size = architecture.backbone, architecture.input_size
    library, _, name = backbone.partition("/")
    if library == "timm":
        from hdcnn_core.backbones import timm_nets  # takes seconds

        if size and weights:
            return timm_nets.resampled(name, size, {k: v for k, v in weights.items() if k not in (MEAN, STD)})
        net = timm_nets.build(name, size)
    elif library == "torchvision":
        from hdcnn_core.backbones import torchvision_nets  # takes seconds

        net = _without_classifier(torchvision_nets.build(architecture), IMAGENET_CLASSES, backbone)
    else:
        net = _without_classifier(imported(backbone)(num_classes=PROBE_CLASSES), PROBE_CLASSES, backbone)
    if weights:
        state = net.state_dict()  # it carries the layers' versions
        state.update({name: weights[name] for name in state})
        net.load_state_dict(state)
    return net


def architecture_fields(backbone: str, weights: Mapping[str, Tensor]) -> dict[str, Any]:
    """Return the fields of `Architecture` that a backbone needs for these pretrained weights, or for none."""
    if not backbone.startswith("torchvision/"):
        return {}
    from hdcnn_core.backbones import torchvision_nets

    return torchvision_nets.architecture_fields(backbone, weights)


def pretrained_net(backbone: str, file: Path | None) -> tuple[nn.Module, dict[str, Tensor]]:
    """Return a headless net and the weights for it, from a safetensors file or else from its publisher."""
    library, _, name = backbone.partition("/")
    net = None
    with skipping_initialization(not is_users_own(backbone)):
        if file:
            given = safetensors.torch.load_file(file)
        elif library == "timm":
            from hdcnn_core.backbones import timm_nets

            given = (net := timm_nets.published(name)).state_dict()
        else:
            from hdcnn_core.backbones import torchvision_nets

            given = torchvision_nets.published_weights(backbone)
        if net is None:
            net = headless(Architecture(backbone, True, 0, **architecture_fields(backbone, given)))
    weights = {}
    for key, wanted in net.state_dict().items():
        if key not in given or given[key].shape != wanted.shape:
            raise InputError(
                f"model.pretrained: {file} has no {key} of shape {list(wanted.shape)}; "
                f"give weights of {backbone}"
            )
        weights[key] = given[key].to(wanted.dtype)
    if not is_users_own(backbone):
        expected = preprocessing(backbone, net)
        weights |= {MEAN: 255 * torch.tensor(expected["mean"]), STD: 255 * torch.tensor(expected["std"])}
    return net, weights


def preprocessing(backbone: str, net: nn.Module) -> dict[str, Any]:
    """Return the `mean`, `std`, `interpolation`, `crop` ratio and image `size` of a library's model."""
    if backbone.startswith("timm/"):
        from hdcnn_core.backbones import timm_nets

        return timm_nets.preprocessing(net)
    from hdcnn_core.backbones import torchvision_nets

    return torchvision_nets.preprocessing(backbone)


def _without_classifier(net: nn.Module, classes: int, backbone: str) -> nn.Module:
    layers = [(name, m) for name, m in net.named_modules() if isinstance(m, nn.Linear)]
    classifiers = [name for name, layer in layers if layer.out_features == classes]
    if not classifiers:
        raise InputError(
            f"model.backbone: {backbone} must end in an nn.Linear that gives one logit per class"
        )
    net.set_submodule(classifiers[-1], End())
    return net
