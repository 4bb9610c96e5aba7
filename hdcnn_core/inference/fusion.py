"""Speeds up a net in evaluation mode on a CPU, by preparing its weights once instead of on every call.

Batch norm is folded into the convolution before it, which changes only the rounding. On a CPU with bf16,
oneDNN also fuses the activation.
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

from hdcnn_core import torch_private
from hdcnn_core.compression.quantization import to_int8
from hdcnn_core.device import cpu_has

Forward = Callable[[Tensor], Tensor]
"""One that replaces a layer's `forward` calls its argument `input`, as torch does."""

INT8_FAN_IN = 512
"""A convolution with fewer inputs per output gains less from int8 than quantising its input costs."""
INT8_LEVELS = 254
"""One less than a byte allows, since a scale in bf16 may be slightly too large."""


def fuse(net: nn.Module, int8: bool = False) -> list[nn.Module]:
    """Give a faster `forward` to every layer that can have one, and return those layers.

    Each keeps its weights and can still be called alone, as an external net may do.
    """
    if any(weight.is_cuda for weight in net.parameters()):
        return []  # on a GPU, adding the folded bias takes longer than batch norm does
    if any(isinstance(layer.forward, _Sequence | _Convolution | _Linear) for layer in net.modules()):
        return []  # already fused
    faster: dict[nn.Module, Forward] = {}
    for layer in net.modules():
        if (kind := _fusable_type(layer)) is nn.Sequential:
            faster[layer] = _Sequence(list(_fused_steps(layer, int8)))
        elif kind is nn.Conv2d:
            faster[layer] = _Convolution(layer, int8)
        elif kind is nn.Linear:
            faster[layer] = _Linear(layer)
    for layer, forward in faster.items():
        vars(layer)["forward"] = forward
    return list(faster)


@contextmanager
def fused(net: nn.Module) -> Iterator[None]:
    """Fuse the net within this block. It must be in evaluation mode, and be neither changed nor copied."""
    changed = fuse(net)
    try:
        yield
    finally:
        for layer in changed:
            vars(layer).pop("forward", None)


def _fusable_type(layer: Any) -> type | None:
    """Return the layer's class, or None if it is training, hooked, patched or set up in an unusual way."""
    if layer.training or "forward" in vars(layer) or torch_private.may_have_hooks(layer):
        return None
    kind: type = type_before_parametrizations(layer)
    if kind is nn.Conv2d:  # its padding may be "same", and a user may have set its stride to a number
        pairs = all(
            isinstance(p, tuple) and len(p) == 2 for p in (layer.padding, layer.stride, layer.dilation)
        )
        return kind if pairs and layer.padding_mode == "zeros" else None
    return None if kind is nn.BatchNorm2d and layer.running_mean is None else kind


def _fused_steps(sequence: Any, int8: bool) -> Iterator[Forward]:
    """Yield an `nn.Sequential`'s layers, with each convolution, batch norm and activation as one step."""
    layers = list(sequence)

    def take(*kinds: type) -> Any:
        return layers.pop(0) if layers and _fusable_type(layers[0]) in kinds else None

    while layers:
        if convolution := take(nn.Conv2d):
            yield _Convolution(convolution, int8, take(nn.BatchNorm2d), take(*torch_private.ACTIVATIONS))
        else:
            yield layers.pop(0)


def _precision(inputs: Tensor) -> torch.dtype:
    device = inputs.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else inputs.dtype


def _cast(tensors: Sequence[Tensor | None], dtype: torch.dtype) -> list[Any]:
    return [None if tensor is None else tensor.detach().to(dtype) for tensor in tensors]


@dataclass
class _Sequence:
    steps: list[Forward]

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
    """Prepares its weights at the first call, since oneDNN reorders them for the input's shape."""

    layer: Any
    int8: bool
    norm: Any = None
    activation: nn.Module | None = None
    kernels: dict[torch.dtype, Forward] = field(default_factory=dict)

    def __call__(self, input: Tensor) -> Tensor:
        if input.dim() == 3:
            return self(input[None])[0]
        dtype = torch.int8 if self._wants_int8 and _rows(input).amin() >= 0 else _precision(input)
        if dtype not in self.kernels:
            self.kernels[dtype] = self._int8(input) if dtype == torch.int8 else self._float(dtype, input)
        return self.kernels[dtype](input)

    @cached_property
    def _wants_int8(self) -> bool:
        return self.int8 and self.layer.weight[0].numel() >= INT8_FAN_IN

    def _folded(self, dtype: torch.dtype) -> list[Any]:
        weights = (self.layer.weight, self.layer.bias)
        if norm := self.norm:
            statistics = (norm.running_mean, norm.running_var, norm.eps)
            weights = fuse_conv_bn_weights(*weights, *statistics, norm.weight, norm.bias)
        return _cast(weights, dtype)

    def _float(self, dtype: torch.dtype, input: Tensor) -> Forward:
        layer, activation, (weight, bias) = self.layer, self.activation, self._folded(dtype)
        native = dtype == torch.bfloat16 and input.is_cpu and cpu_has("avx512_bf16")
        if native and (run := torch_private.packed_convolution(layer, weight, bias, activation, input.shape)):
            return run
        geometry = (layer.stride, layer.padding, layer.dilation, layer.groups)

        def forward(inputs: Tensor) -> Tensor:
            outputs = nn.functional.conv2d(inputs, weight, bias, *geometry)
            return activation(outputs) if activation else outputs

        return forward

    def _int8(self, input: Tensor) -> Forward:
        """Return an int8 convolution for inputs that are not negative, as after a ReLU.

        Each image has its own scale, so there is no calibration, and no result depends on the batch.
        """
        activation, (weight, bias) = self.activation, self._folded(torch.float32)
        values, steps = to_int8(weight.flatten(1))
        convolve = torch_private.int8_convolution(
            self.layer, values.view(weight.shape), steps.flatten(), input.shape
        )
        if not convolve:
            return self._float(_precision(input), input)

        def forward(inputs: Tensor) -> Tensor:
            scales = INT8_LEVELS / _rows(inputs).amax(dim=1).clamp(min=1e-6).view(-1, 1, 1, 1)
            outputs = convolve((inputs * scales).round_().to(torch.uint8), inputs.dtype).div_(scales)
            if bias is not None:
                outputs.add_(bias.view(-1, 1, 1))
            return activation(outputs) if activation else outputs

        return forward


def _rows(images: Tensor) -> Tensor:
    """Return one row per image. For channels-last images this copies nothing."""
    return images.movedim(1, -1).flatten(1)
