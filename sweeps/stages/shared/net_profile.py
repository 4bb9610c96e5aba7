"""The operations and size of a net, without training it. Heads are added by arithmetic, for speed."""

import contextlib
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import torch
from torch import Tensor, nn

from hdcnn_core.backbones import BACKBONES, Architecture
from hdcnn_core.errors import InfeasibleError
from hdcnn_core.models.nets import BaseNet, count_flops, count_parameters
from hdcnn_core.training.batches import CropWindow
from sweeps.config.settings import PQ, Compression

WIDTHS = 32
"""A width is rounded to a multiple of 1/WIDTHS, so that a range of widths needs few nets."""
Matrix = tuple[int, int]
"""Rows and columns."""


@dataclass(frozen=True)
class Cost:
    flops: int = 0
    params: int = 0
    bytes: int = 0

    def __add__(self, other: Cost) -> Cost:
        return Cost(self.flops + other.flops, self.params + other.params, self.bytes + other.bytes)

    def __sub__(self, other: Cost) -> Cost:
        return Cost(self.flops - other.flops, self.params - other.params, self.bytes - other.bytes)


@dataclass(frozen=True)
class NetProfile:
    front: Cost
    """The shared layers."""
    rear: Cost
    """The rest, without the classifier."""
    features: int
    matrices: tuple[tuple[str, Matrix], ...]
    """The rear's weight matrices, by the names that `pq.layers` uses."""
    depth: int
    blocks: int
    pixels: int
    """The pixels of one crop, as the backbone sees it."""
    front_output_bytes: int
    frozen: Cost = Cost()  # it is frozen
    """The frozen layers, which are part of `front`."""
    frozen_output_bytes: int = 0

    def component(self, classes: int) -> Cost:
        return self.rear + dense([self.features, classes])

    def whole(self, classes: int) -> Cost:
        return self.front + self.component(classes)

    def quantized(self, pq: PQ | None, options: Compression) -> tuple[list[tuple[Matrix, int, int]], int]:
        """Return each product-quantised matrix with its s and k, and the bytes that a component saves."""
        matrices, exceptions = dict(self.matrices), (pq and pq.layers) or {}
        for name in exceptions.keys() - matrices.keys():
            raise InfeasibleError(f"pq.layers: the components have no {name}")
        found, saved = [], 0
        for name, (rows, columns) in matrices.items():
            if (codes := exceptions.get(name, pq)) and (s := codes.s) and (k := codes.k):
                if s > columns or (k > rows and not options.shared_centres):
                    raise InfeasibleError(f"pq: ({s}, {k}) is too much for {name}, of {rows}×{columns}")
                found.append(((rows, columns), s, k))
                segments = math.ceil(columns / s)
                centres = (1 if options.shared_centres else segments) * k * s
                saved += 4 * (rows * columns - centres - options.delta) - rows * segments
            elif options.int8:
                saved += rows * (3 * columns - 4)
        return found, saved


def dense(widths: Sequence[int]) -> Cost:
    """Return the cost of linear layers from each width to the next."""
    weights = sum(inputs * outputs for inputs, outputs in itertools.pairwise(widths))
    return Cost(2 * weights, params := weights + sum(widths[1:]), 4 * params)


@cache
def profile(model: Architecture, shared: int | None, shape: tuple[int, int]) -> NetProfile:
    """Return the profile of a net. Raise `InfeasibleError` where building the net would."""
    width = max(1, round(model.width * WIDTHS)) / WIDTHS if model.backbone in BACKBONES else model.width
    plain = replace(model, dropout=0, width=width, head=(), head_dropout=0)
    found = at_default = _headless(plain, None, shape)
    if shared is not None:
        if shared > (blocks := found.blocks + len(model.head)):
            raise InfeasibleError(f"model.shared: {shared} is above this backbone's {blocks} blocks")
        found = _headless(plain, min(shared, found.blocks), shape)
    if model.frozen:
        found = replace(found, frozen=at_default.front, frozen_output_bytes=at_default.front_output_bytes)
    for number, rows in enumerate(model.head, 1):
        layer = dense([found.features, rows]) + Cost(0, 2 * rows, 16 * rows + 8)  # and its batch norm
        if found.blocks + number <= (shared or 0):
            found = replace(found, front=found.front + layer, features=rows)
        else:
            matrices = (*found.matrices, (f"head{number}", (rows, found.features)))
            found = replace(found, rear=found.rear + layer, features=rows, matrices=matrices)
    return found


@cache
def _headless(model: Architecture, shared: int | None, shape: tuple[int, int]) -> NetProfile:
    size = CropWindow.of(model.layout, shape).size
    # Built-in nets and timm's need no weights for this. Another net may branch on its values.
    weightless = model.backbone in BACKBONES or model.backbone.startswith("timm/")
    with torch.device("meta") if weightless else contextlib.nullcontext(), torch.no_grad():
        net, image = BaseNet(model, 1, size).eval(), torch.zeros(1, 3, *size)
        net.cut(shared)
        front = _measured(nn.Sequential(net.normalize, net.trunk), image)
        rear = _measured(net.rear.body, between := net.shared(image))
    features, weights = net.rear.classifier.in_features, dict(net.rear.named_parameters())
    shapes = {name: weights[f"{path}.weight"].flatten(1).shape for name, path in net.rear_layers().items()}
    matrices = tuple((name, (rows, columns)) for name, (rows, columns) in shapes.items())
    pixels = model.size**2 if model.size else math.prod(size)
    return NetProfile(front, rear, features, matrices, net.depth, net.blocks, pixels, between.nbytes)


def _measured(module: nn.Module, one_input: Tensor) -> Cost:
    held = sum(tensor.nbytes for tensor in module.state_dict().values())
    return Cost(count_flops(module, one_input), count_parameters(module), held)
