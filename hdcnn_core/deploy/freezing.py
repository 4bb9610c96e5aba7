"""Does once what autocast and oneDNN would do to the weights on every call.

In bf16 no result changes by a bit. That is why batch norm is not folded in: it would round differently,
and some test images would get another class. The oneDNN calls are those that Inductor makes.
"""

import torch
from torch import Tensor, nn

from hdcnn_core.inference import HDCNN
from hdcnn_core.quantization import to_int8

INT8_FAN_IN = 512
"""A lighter convolution gains less from whole numbers than it costs to round its input."""
LEVELS = 254
"""One short of a byte's, since a scale in bf16 may be a little too large."""


def freeze(model: HDCNN, int8: bool = False) -> None:
    """The layers keep their own weights too, since a net from elsewhere may read those directly."""
    bf16 = model.compute.dtype == torch.bfloat16
    packing = bf16 and model.compute.device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    for layer in [layer for net in (model.base, *model.fine.values()) for layer in net.modules()]:
        # A subclass has a `forward` of its own, and so has a layer that stays compressed.
        if type(layer) is nn.Conv2d and layer.padding_mode == "zeros" and not isinstance(layer.padding, str):
            if bf16:
                _replace_forward(layer, _Packed if packing else _Cast)
            if int8 and layer.weight[0].numel() >= INT8_FAN_IN:
                _replace_forward(layer, _Int8)
        elif type(layer) is nn.Linear and bf16:
            _replace_forward(layer, _Cast)


def _replace_forward(layer: nn.Conv2d | nn.Linear, kind: "type[_Cast | _Int8]") -> None:
    vars(layer)["forward"] = kind(layer)


class _Cast:
    """With the weights already in bf16."""

    def __init__(self, layer: nn.Conv2d | nn.Linear) -> None:
        self.layer, self.otherwise = layer, layer.forward
        self.weight = layer.weight.detach().bfloat16()
        self.bias = None if layer.bias is None else layer.bias.detach().bfloat16()

    def __call__(self, inputs: Tensor) -> Tensor:
        if not torch.is_autocast_enabled(inputs.device.type):  # as in the classifier
            return self.otherwise(inputs)
        return self.apply(inputs.bfloat16())

    def apply(self, inputs: Tensor) -> Tensor:
        if isinstance(self.layer, nn.Conv2d):
            return self.layer._conv_forward(inputs, self.weight, self.bias)  # type: ignore[no-any-return]
        return nn.functional.linear(inputs, self.weight, self.bias)


class _Packed(_Cast):
    """They are also in the order in which oneDNN reads them, which depends on the input."""

    def apply(self, inputs: Tensor) -> Tensor:
        layer, ops = self.layer, torch.ops.mkldnn
        shape = (layer.padding, layer.stride, layer.dilation, layer.groups)
        if not (weight := self.weight).is_mkldnn:  # read once, since a server calls from several threads
            self.weight = ops._reorder_convolution_weight(weight, *shape, inputs.shape)
        outputs: Tensor = ops._convolution_pointwise(inputs, self.weight, self.bias, *shape, "none", [], "")
        return outputs


class _Int8:
    """In whole numbers, where the input is not negative, as after a ReLU.

    Each view has a scale of its own, so there is no calibration, and no image sways another's answer.
    """

    def __init__(self, layer: nn.Conv2d | nn.Linear) -> None:
        self.layer, self.otherwise = layer, layer.forward
        whole, steps = to_int8(layer.weight.detach().flatten(1))
        self.weight, self.steps = whole.view(layer.weight.shape), steps.flatten()
        self.zeros = torch.zeros(len(steps), dtype=torch.int64)

    def __call__(self, inputs: Tensor) -> Tensor:
        rows = inputs.movedim(1, -1).flatten(1)
        if rows.amin() < 0:
            return self.otherwise(inputs)
        layer, ops = self.layer, torch.ops.onednn
        shape = (layer.stride, layer.padding, layer.dilation, layer.groups)
        if not (weight := self.weight).is_mkldnn:
            self.weight = ops.qconv_prepack(weight, self.steps, 1.0, 0, *shape, inputs.shape)
        scales = LEVELS / rows.amax(dim=1).clamp(min=1e-6).view(-1, 1, 1, 1)
        whole = (inputs * scales).round_().to(torch.uint8)
        factors = (whole, 1.0, 0, self.weight, self.steps, self.zeros)
        sums: Tensor = ops.qconv_pointwise(*factors, None, *shape, 1.0, 0, inputs.dtype, "none", [], "")
        sums.div_(scales)
        return sums if layer.bias is None else sums.add_(layer.bias.view(-1, 1, 1))
