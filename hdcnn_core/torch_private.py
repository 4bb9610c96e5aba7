"""The only module that uses torch's private names. If one is missing, the caller takes a public path."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

ACTIVATIONS: dict[type, str] = {nn.ReLU: "relu", nn.SiLU: "swish"}
"""The activations that oneDNN can fuse into a convolution, with its names for them."""


def may_have_hooks(layer: nn.Module) -> bool:
    """True if the layer has forward hooks, or if that cannot be checked."""
    return any(getattr(layer, name, True) for name in ("_forward_pre_hooks", "_forward_hooks"))


def packed_convolution(
    layer: nn.Conv2d, weight: Tensor, bias: Tensor | None, activation: nn.Module | None, shape: Sequence[int]
) -> Callable[[Tensor], Tensor] | None:
    """Return oneDNN's fused convolution and activation, with the weight reordered for inputs of `shape`."""
    try:
        pack, convolve = torch.ops.mkldnn._reorder_convolution_weight, torch.ops.mkldnn._convolution_pointwise
    except AttributeError:
        return None
    geometry = (layer.padding, layer.stride, layer.dilation, layer.groups)
    dtype, packed = weight.dtype, pack(weight, *geometry, shape)
    then = ACTIVATIONS.get(type(activation), "none")
    return lambda inputs: convolve(inputs.to(dtype), packed, bias, *geometry, then, (), "")


def int8_convolution(
    layer: nn.Conv2d, weight: Tensor, scales: Tensor, shape: Sequence[int]
) -> Callable[[Tensor, torch.dtype], Tensor] | None:
    """Return oneDNN's convolution of uint8 inputs with an int8 weight, which has one scale per filter.

    The returned function takes the inputs and the dtype of its output. It adds no bias.
    """
    try:
        pack, convolve = torch.ops.onednn.qconv_prepack, torch.ops.onednn.qconv_pointwise
    except AttributeError:
        return None
    geometry = (layer.stride, layer.padding, layer.dilation, layer.groups)
    packed = pack(weight, scales, 1.0, 0, *geometry, shape)
    zero_points = torch.zeros(len(scales), dtype=torch.int64)
    return lambda inputs, dtype: convolve(
        inputs, 1.0, 0, packed, scales, zero_points, None, *geometry, 1.0, 0, dtype, "none", [], ""
    )
