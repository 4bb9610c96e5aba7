"""Product quantisation of a weight matrix (section 6), and plain int8 as its rival."""

import torch
from torch import Tensor, nn

from hdcnn_core.compression.kmeans import kmeans, nearest

POINTS_A_CENTRE = 64
"""Shared centres are fitted on a sample of this size."""


def quantize(
    matrix: Tensor, s: int, k: int, generator: torch.Generator, shared: bool = False
) -> tuple[Tensor, Tensor]:
    """For a matrix (m, n), the centres (n/s, k, s) and one-byte codes (n/s, m) of its segments.

    Where s does not divide n, the last segment is filled with zeros. `shared` centres (1, k, s) serve all
    segments, which matters where m is not much above k: the paper's centres then outweigh its codes.
    """
    padded = nn.functional.pad(matrix, (0, -matrix.shape[1] % s))
    segments = padded.unflatten(1, (-1, s)).transpose(0, 1)
    if shared:
        points = segments.flatten(0, 1)
        sample = points[torch.randperm(len(points), generator=generator)[: k * POINTS_A_CENTRE]]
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
    """Whole numbers (m, n), and the step (m, 1) of each row. Their product is the matrix."""
    steps = matrix.abs().amax(dim=1, keepdim=True).clamp(min=1e-30) / 127
    return (matrix / steps).round().to(torch.int8), steps
