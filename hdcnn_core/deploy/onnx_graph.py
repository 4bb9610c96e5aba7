"""A whole exported model as one module that can be traced: pixel bytes to probabilities, in float32."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from hdcnn_core.backbones.layers import resized
from hdcnn_core.deploy.description import Preprocessing
from hdcnn_core.deploy.loading import load_member, load_whitening
from hdcnn_core.deploy.package import Package
from hdcnn_core.device import Compute
from hdcnn_core.inference.gate import Gate
from hdcnn_core.inference.gating import mix
from hdcnn_core.inference.hdcnn import HDCNN
from hdcnn_core.training.batches import CropWindow, Images

FLOAT32 = Compute(torch.device("cpu"), torch.float32)


class Graph(nn.Module):
    def __init__(self, package: Package) -> None:
        super().__init__()
        described = package.description
        self.whitening = load_whitening(package, FLOAT32)
        self.views = _Views(described.preprocessing)
        members = (_Member(load_member(package, m, FLOAT32), m.gate) for m in described.members)
        self.members = nn.ModuleList(members)
        self.to(memory_format=torch.contiguous_format)

    def forward(self, pixels: Tensor) -> Tensor:
        views = self.views(self.whitening(pixels.float()))
        return torch.stack([member(views) for member in self.members]).mean(dim=0)


class _Views(nn.Module):
    """Takes the views by indexing. The indices are the views of an image that holds its pixels' numbers."""

    indices: Tensor

    def __init__(self, seen: Preprocessing) -> None:
        super().__init__()
        numbers = torch.arange(math.prod(seen.size)).view(1, *seen.size, 1).expand(-1, -1, -1, 3)
        dense = None if isinstance(seen.views, int) else seen.views
        window = CropWindow(seen.size, (0, 0)) if dense else CropWindow(seen.crop, seen.reach)
        images = Images(numbers, first := torch.zeros(1, dtype=torch.int64), first, window)
        scaled = next(images.views(dense)) if dense else []
        [views] = next(images.views(scaled[0].shape[1] if scaled else seen.views))
        self.register_buffer("indices", views[0, :, 0].contiguous())
        self.sizes = [views.shape[-2:] for views in scaled]

    def forward(self, images: Tensor) -> list[Tensor]:
        """Return a tensor (N, views, 3, h, w) for each size of view."""
        picked = images.flatten(1, 2).index_select(1, self.indices.flatten()).unflatten(1, self.indices.shape)
        views = picked.movedim(-1, 2).contiguous()
        scaled = [
            resized(views.flatten(0, 1), size).unflatten(0, (-1, len(self.indices))) for size in self.sizes
        ]
        return scaled or [views]


class _Member(nn.Module):
    def __init__(self, model: HDCNN, gate: Gate) -> None:
        super().__init__()
        self.base, self.gate = model.base, gate
        self.fine = nn.ModuleDict({str(k): component for k, component in model.fine.items()})

    def forward(self, views: Sequence[Tensor]) -> Tensor:
        features = [self.base.shared(some.flatten(0, 1)) for some in views]

        def mean(component: nn.Module) -> Tensor:
            each = (component(some).softmax(dim=1).unflatten(0, (-1, views[0].shape[1])) for some in features)
            return torch.cat(list(each), dim=1).mean(dim=1)

        return mix(mean(self.base.rear), self.gate, lambda k, _: mean(self.fine[str(k)])).probabilities
