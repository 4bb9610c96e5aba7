"""Colour jitter and cutout of a whole batch, and the random numbers for them."""

from dataclasses import dataclass

import torch
from torch import Tensor

LUMA = (0.299, 0.587, 0.114)
"""The weights of red, green and blue in a pixel's grey level (ITU-R BT.601)."""


@dataclass(frozen=True)
class BatchRandom:
    """Draws random numbers on the CPU for a whole batch, so that no draw depends on the device or rank."""

    generator: torch.Generator
    batch_size: int
    share: slice
    device: torch.device

    def randint(self, limit: int) -> Tensor:
        return self.to_device(
            torch.randint(limit, (self.batch_size, 1), generator=self.generator)[self.share]
        )

    def uniform(self, columns: int) -> Tensor:
        return self.to_device(torch.rand(self.batch_size, columns, generator=self.generator)[self.share])

    def to_device(self, values: Tensor) -> Tensor:
        """Copy without blocking, since a plain copy would wait for all queued GPU work."""
        return values.to(self.device, non_blocking=True)


def jitter_color(pixels: Tensor, strength: float, random: BatchRandom) -> Tensor:
    """Scale the brightness, contrast and saturation of each image (n, 3, h, w) by 1 ± `strength`."""
    if not strength:
        return pixels
    brightness, contrast, saturation = (1 + strength * (2 * random.uniform(3) - 1)).T.reshape(3, -1, 1, 1, 1)
    pixels = (pixels * brightness).clamp_(0, 255)
    mean = _grey(pixels).mean(dim=(2, 3), keepdim=True)
    pixels = pixels.lerp_(mean, 1 - contrast).clamp_(0, 255)
    return pixels.lerp_(_grey(pixels), 1 - saturation).clamp_(0, 255)


def _grey(pixels: Tensor) -> Tensor:
    red, green, blue = pixels.split(1, dim=1)
    grey: Tensor = LUMA[0] * red + LUMA[1] * green + LUMA[2] * blue
    return grey


def cut_out(crops: Tensor, part: float, random: BatchRandom) -> Tensor:
    """Fill a random square of each crop with the crop's mean colour."""
    if not (length := round(part * min(crops.shape[2:]))):
        return crops

    def band(side: int) -> Tensor:
        offsets = torch.arange(side, device=random.device) - random.randint(side - length + 1)
        return (offsets >= 0) & (offsets < length)

    ys, xs = map(band, crops.shape[2:])
    pixels = crops.permute(0, 2, 3, 1).float()
    blank = (ys[:, :, None] & xs[:, None, :])[..., None]
    return torch.where(blank, pixels.mean(dim=(1, 2), keepdim=True), pixels).permute(0, 3, 1, 2)
