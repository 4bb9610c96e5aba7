"""A net that is not being trained can do once what it would do to its weights on every call.

Batch norm is folded into the convolution before it, which changes only the rounding. On a CPU with bf16,
oneDNN also applies the activation as it writes the result.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights
from torch.nn.utils.parametrize import type_before_parametrizations

from hdcnn_core.compression.quantization import to_int8

Step = Callable[[Tensor], Tensor]
"""One that stands for a `forward` names its argument as torch does."""

ACTIVATIONS: dict[type, str] = {nn.ReLU: "relu", nn.SiLU: "swish"}
"""By oneDNN's names."""
INT8_FAN_IN = 512
"""A lighter convolution gains less from whole numbers than it costs to round its input."""
LEVELS = 254
"""One short of a byte's, since a scale in bf16 may be a little too large."""


def fuse(net: nn.Module, int8: bool = False) -> list[nn.Module]:
    """Gives a quicker `forward` to the layers that can have one, and returns them.

    Each keeps its weights and still works alone, since a net from elsewhere may use it so.
    """
    if any(weight.is_cuda for weight in net.parameters()):
        return []  # there, adding the folded bias takes longer than batch norm does
    if any(isinstance(layer.forward, _Chain | _Convolution | _Linear) for layer in net.modules()):
        return []  # it is frozen already
    quicker: dict[nn.Module, Step] = {}
    for layer in net.modules():
        if (kind := _kind(layer)) is nn.Sequential:
            quicker[layer] = _Chain(list(_fused_steps(list(layer._modules.values()), int8)))
        elif kind is nn.Conv2d:
            quicker[layer] = _Convolution(layer, int8)
        elif kind is nn.Linear:
            quicker[layer] = _Linear(layer)
    for layer, forward in quicker.items():
        vars(layer)["forward"] = forward
    return list(quicker)


@contextmanager
def fused(net: nn.Module) -> Iterator[None]:
    """In this block the net must be in evaluation mode, and be neither changed nor copied."""
    changed = fuse(net)
    try:
        yield
    finally:
        for layer in changed:
            vars(layer).pop("forward", None)


def _kind(layer: Any) -> type | None:
    """Null where more may happen in a call than its class says, or where that cannot be made quicker."""
    if layer.training or "forward" in vars(layer) or layer._forward_pre_hooks or layer._forward_hooks:
        return None
    kind: type = type_before_parametrizations(layer)
    if kind is nn.Conv2d:  # its padding may be a word, and a user may have set its stride to a number
        pairs = all(isinstance(pair, tuple) and len(pair) == 2 for pair in _geometry(layer)[:3])
        return kind if pairs and layer.padding_mode == "zeros" else None
    return None if kind is nn.BatchNorm2d and layer.running_mean is None else kind


def _fused_steps(layers: list[Any], int8: bool) -> Iterator[Step]:
    def next_of(*kinds: type) -> Any:
        return layers.pop(0) if layers and _kind(layers[0]) in kinds else None

    while layers:
        if convolution := next_of(nn.Conv2d):
            yield _Convolution(convolution, int8, next_of(nn.BatchNorm2d), next_of(*ACTIVATIONS))
        else:
            yield layers.pop(0)


def _geometry(layer: nn.Conv2d) -> tuple[Any, ...]:
    return layer.padding, layer.stride, layer.dilation, layer.groups


def _precision(inputs: Tensor) -> torch.dtype:
    device = inputs.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else inputs.dtype


def _cast(tensors: Sequence[Tensor | None], dtype: torch.dtype) -> list[Any]:
    return [None if tensor is None else tensor.detach().to(dtype) for tensor in tensors]


@dataclass
class _Chain:
    steps: list[Step]

    def __call__(self, input: Tensor) -> Tensor:
        for step in self.steps:
            input = step(input)
        return input


@dataclass
class _Linear:
    layer: Any
    weights: dict[torch.dtype, list[Any]] = field(default_factory=dict)

    def __call__(self, input: Tensor) -> Tensor:
        if (dtype := _precision(input)) not in self.weights:
            self.weights[dtype] = _cast([self.layer.weight, self.layer.bias], dtype)
        return nn.functional.linear(input, *self.weights[dtype])


@dataclass
class _Convolution:
    """Its weights are made at the first call, since oneDNN orders them for the input's shape."""

    layer: Any
    int8: bool
    norm: Any = None
    activation: nn.Module | None = None
    weights: dict[torch.dtype, list[Any]] = field(default_factory=dict)

    def __call__(self, input: Tensor) -> Tensor:
        if input.dim() == 3:
            return self(input[None])[0]
        if self._whole and (sums := self._whole(input)) is not None:
            return self._activated(sums)
        layer, dtype, shape, ops = self.layer, _precision(input), _geometry(self.layer), torch.ops.mkldnn
        packs = dtype == torch.bfloat16 and input.is_cpu and torch.cpu._is_avx512_bf16_supported()
        if dtype not in self.weights:
            weight, bias = _cast(self._folded(), dtype)
            weight = ops._reorder_convolution_weight(weight, *shape, input.shape) if packs else weight
            self.weights[dtype] = [weight, bias]
        if not packs:
            return self._activated(layer._conv_forward(input, *self.weights[dtype]))
        then = (ACTIVATIONS.get(type(self.activation), "none"), (), "")
        found: Tensor = ops._convolution_pointwise(input.to(dtype), *self.weights[dtype], *shape, *then)
        return found

    def _activated(self, values: Tensor) -> Tensor:
        return self.activation(values) if self.activation else values

    def _folded(self) -> Sequence[Any]:
        weights = (self.layer.weight, self.layer.bias)
        if not (norm := self.norm):
            return weights
        return fuse_conv_bn_weights(
            *weights, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        )

    @cached_property
    def _whole(self) -> _Int8 | None:
        heavy = self.int8 and self.layer.weight[0].numel() >= INT8_FAN_IN
        return _Int8(self.layer, *_cast(self._folded(), torch.float32)) if heavy else None


class _Int8:
    """A convolution in whole numbers, of an input that is not negative, as after a ReLU.

    Each view has a scale of its own, so there is no calibration, and no image sways another's answer.
    """

    def __init__(self, layer: nn.Conv2d, weight: Tensor, bias: Tensor | None) -> None:
        self.shape, self.bias = (layer.stride, layer.padding, layer.dilation, layer.groups), bias
        whole, steps = to_int8(weight.flatten(1))
        self.weight, self.steps = whole.view(weight.shape), steps.flatten()
        self.zeros = torch.zeros(len(steps), dtype=torch.int64)

    def __call__(self, inputs: Tensor) -> Tensor | None:
        rows, ops = inputs.movedim(1, -1).flatten(1), torch.ops.onednn
        if rows.amin() < 0:
            return None
        if not (weight := self.weight).is_mkldnn:  # read once, since a server calls from several threads
            self.weight = ops.qconv_prepack(weight, self.steps, 1.0, 0, *self.shape, inputs.shape)
        scales = LEVELS / rows.amax(dim=1).clamp(min=1e-6).view(-1, 1, 1, 1)
        whole = (inputs * scales).round_().to(torch.uint8)
        factors = (whole, 1.0, 0, self.weight, self.steps, self.zeros)
        sums: Tensor = ops.qconv_pointwise(*factors, None, *self.shape, 1.0, 0, inputs.dtype, "none", [], "")
        sums.div_(scales)
        return sums if self.bias is None else sums.add_(self.bias.view(-1, 1, 1))
