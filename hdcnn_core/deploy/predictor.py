"""Runs an exported model with the same code that tested it, so the predictions are the same."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Self, get_args

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hdcnn_core.compression.components import is_compressed
from hdcnn_core.data.images.parallel import Unreadable, try_map_images
from hdcnn_core.data.source import Picture
from hdcnn_core.deploy import Precision, Prediction
from hdcnn_core.deploy.loading import load_member, load_whitening
from hdcnn_core.deploy.package import Package
from hdcnn_core.device import Compute, cpu_has
from hdcnn_core.errors import InputError, suggestion
from hdcnn_core.inference.fusion import fuse
from hdcnn_core.training.batches import CropWindow, Images

BATCH_IMAGES, BATCH_PIXELS = 1024, 2**24
"""The limits on one batch. Each component then gets many images, and memory stays bounded."""


class Predictor:
    def __init__(self, package: Package, compute: Compute, int8: bool = False) -> None:
        self.description, self.compute = package.description, compute
        self._whitening = load_whitening(package, self.compute)
        self._members = [(load_member(package, m, self.compute), m.gate) for m in self.description.members]
        for model, _ in self._members:
            decoded = (net for net in model.fine.values() if not is_compressed(net))
            for net in (model.base, *decoded):
                fuse(net, int8)

    @classmethod
    def at(cls, package: Package, precision: Precision | None) -> Self:
        return cls(package, _compute(precision), int8=precision == "int8")

    @torch.inference_mode()
    def probabilities(self, pixels: Tensor | NDArray[np.uint8]) -> Tensor:
        """Return the class probabilities (N, C) on the CPU, in the order of `description.classes`.

        Args:
            pixels: RGB images as uint8 (N, H, W, 3), where (H, W) is `description.preprocessing.size`.
        """
        preprocessing, size = self.description.preprocessing, self.description.preprocessing.size
        pixels = torch.as_tensor(pixels, device=self.compute.device)
        if pixels.dtype != torch.uint8 or pixels.shape[1:] != (*size, 3):
            raise InputError(
                f"pixels: got {pixels.dtype} of shape {tuple(pixels.shape)}; "
                f"give uint8 of shape (N, {size[0]}, {size[1]}, 3), or files to `predict`"
            )
        if not len(pixels):
            return torch.empty(0, len(self.description.classes))
        rows = torch.arange(len(pixels), device=pixels.device)
        window = CropWindow(preprocessing.crop, preprocessing.reach, self.description.architecture.size)
        images = Images(pixels, rows, rows, window, self._whitening)
        found = [
            model.predict(images.views(preprocessing.views), gate).probabilities
            for model, gate in self._members
        ]
        return (sum(found[1:], found[0]) / len(found)).cpu()

    def classify(self, pictures: Iterable[Picture]) -> Iterator[Prediction | Unreadable]:
        """Yield a prediction for each picture, in order. Pictures are resized as they were in training."""
        size, fitting = self.description.preprocessing.size, self.description.preprocessing.transform
        at_once = min(BATCH_IMAGES, math.ceil(BATCH_PIXELS / math.prod(size)))
        decoded = try_map_images(pictures, fitting.pixels, fitting.bytes)
        while batch := list(itertools.islice(decoded, at_once)):
            readable = [pixels for _, pixels in batch if not isinstance(pixels, Unreadable)]
            best = self.probabilities(np.array(readable, np.uint8).reshape(-1, *size, 3)).max(dim=1)
            labels = (self.description.classes[index] for index in best.indices.tolist())
            answers = zip(labels, best.values.tolist(), strict=True)
            for name, pixels in batch:
                yield pixels if isinstance(pixels, Unreadable) else Prediction(name, *next(answers))


def _compute(precision: Precision | None) -> Compute:
    best = Compute.best()
    if precision not in (None, *get_args(Precision)):
        raise InputError(f"precision: {suggestion(str(precision), get_args(Precision))}")
    # Without VNNI, oneDNN's int8 sums can saturate.
    if precision == "int8" and not (best.device.type == "cpu" and cpu_has("avx512_vnni")):
        raise InputError("--precision: int8 is for a CPU with AVX-512 VNNI, and no GPU; leave it out")
    return best if precision in (None, "int8") else replace(best, dtype=getattr(torch, precision))
