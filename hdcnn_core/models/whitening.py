"""Two ways to decorrelate pixels. Both are fitted on training images, and never trained."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from hdcnn_core.errors import InfeasibleError

GCN_LENGTH, ZCA_BIAS = 55, 0.1
"""As in Goodfellow et al. (2013), whom the paper follows."""
MAX_ZCA_PIXELS = 64 * 64
PATCH_BIAS = 5e-4


class ZCA(nn.Module):
    """Global contrast normalisation, then ZCA, of whole images (N, H, W, 3)."""

    matrix: Tensor
    mean: Tensor

    def __init__(self, matrix: Tensor, mean: Tensor) -> None:
        super().__init__()
        self.register_buffer("matrix", matrix)
        self.register_buffer("mean", mean)

    @classmethod
    def fit(cls, batches: Iterable[Tensor]) -> ZCA:
        count, total, products = 0, torch.zeros(()), torch.zeros(())
        for images in batches:
            if images[0, ..., 0].numel() > MAX_ZCA_PIXELS:
                raise InfeasibleError("model.zca: it takes images of at most 64×64; lower data.size")
            rows = _contrast_normalized(images).double()
            count, total, products = count + len(rows), total + rows.sum(0), products + rows.T @ rows
        mean = total / count
        variances, axes = torch.linalg.eigh(products / count - mean.outer(mean))
        return cls((axes * (variances + ZCA_BIAS).rsqrt() @ axes.T).float(), mean.float())

    def forward(self, images: Tensor) -> Tensor:
        return ((_contrast_normalized(images) - self.mean) @ self.matrix).view(images.shape)


def _contrast_normalized(images: Tensor) -> Tensor:
    rows = images.flatten(1).float()
    return GCN_LENGTH * nn.functional.normalize(rows - rows.mean(dim=1, keepdim=True))


class PatchWhitening(nn.Module):
    """A first convolution: the whitened principal components of patches, and their negatives."""

    filters: Tensor

    def __init__(self, kernel: int, stride: int, components: int) -> None:
        super().__init__()
        self.stride, self.padding, self.outputs = stride, (kernel - 1) // 2, 2 * components
        self.register_buffer("filters", torch.zeros(self.outputs, 3, kernel, kernel))

    def fit(self, images: Tensor) -> None:
        patches = nn.functional.unfold(images, self.filters.shape[2:], 1, self.padding, self.stride)
        rows = patches.mT.flatten(0, 1).double()
        variances, axes = torch.linalg.eigh(rows.T @ rows / len(rows))
        axes = axes * axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()  # the sign is arbitrary
        strongest = (axes * (variances + PATCH_BIAS).rsqrt()).T.flip(0)[: self.outputs // 2]
        self.filters.copy_(torch.cat([strongest, -strongest]).view(self.filters.shape))

    def forward(self, images: Tensor) -> Tensor:
        return nn.functional.conv2d(images, self.filters, None, self.stride, self.padding)
