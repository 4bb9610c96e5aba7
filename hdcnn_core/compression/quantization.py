"""Product quantisation of a weight matrix (section 6), and int8 quantisation as a baseline."""

import torch
from torch import Tensor, nn

from hdcnn_core.compression.kmeans import kmeans, nearest

POINTS_PER_CENTRE = 64
"""Shared centres are fitted on a sample with this many points per centre."""


def quantize(
    matrix: Tensor, s: int, k: int, generator: torch.Generator, shared: bool = False
) -> tuple[Tensor, Tensor]:
    """Return the centres (n/s, k, s) and one-byte codes (n/s, m) of the segments of a matrix (m, n).

    If s does not divide n, the last segment is padded with zeros. `shared` centres (1, k, s) serve all
    segments. That matters where m is not much above k, since the centres then outweigh the codes.
    """
    padded = nn.functional.pad(matrix, (0, -matrix.shape[1] % s))
    segments = padded.unflatten(1, (-1, s)).transpose(0, 1)
    if shared:
        points = segments.flatten(0, 1)
        sample = points[torch.randperm(len(points), generator=generator)[: k * POINTS_PER_CENTRE]]
        centres, _ = kmeans(sample[None], k, generator)
        codes = nearest(points, centres[0]).view(segments.shape[:2])
    else:
        centres, codes = kmeans(segments, k, generator)
    return centres, codes.to(torch.uint8)


def reconstruct(centres: Tensor, codes: Tensor, columns: int) -> Tensor:
    books, k, s = centres.shape
    firsts = torch.arange(0, books * k, k, dtype=torch.int32, device=codes.device)
    return nn.functional.embedding(firsts + codes.T, centres.reshape(-1, s)).flatten(1)[:, :columns]


def to_int8(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Return int8 values (m, n) and each row's scale (m, 1). Their product approximates the matrix."""
    steps = matrix.abs().amax(dim=1, keepdim=True).clamp(min=1e-30) / 127
    return (matrix / steps).round().to(torch.int8), steps
