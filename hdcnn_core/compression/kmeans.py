"""Many small, independent k-means problems solved at once."""

import math

import torch
from torch import Tensor

MAX_ROUNDS = 30
DISTANCES_AT_ONCE = {"cpu": 2**21, "cuda": 2**27}
INDEX_MASK = 255
"""There are at most 256 centres."""


def kmeans(points: Tensor, k: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Cluster `points` (problems, m, d). Return the centres (problems, k, d) and labels (problems, m)."""
    at_once = max(1, DISTANCES_AT_ONCE[points.device.type] // (points.shape[1] * k))
    solved = [
        _lloyd(part, _initial_centres(part, k, generator)) for part in points.contiguous().split(at_once)
    ]
    return torch.cat([centres for centres, _ in solved]), torch.cat([codes for _, codes in solved])


def nearest(points: Tensor, centres: Tensor) -> Tensor:
    """Return the index of the nearest of the `centres` (k, d) for each of the `points` (m, d)."""
    parts = points.split(max(1, DISTANCES_AT_ONCE[points.device.type] // len(centres)))
    return torch.cat([_nearest(centres, _columns(part)) for part in parts])


def _rows(points: Tensor) -> Tensor:
    """Return (..., m, d + 2), whose product with other points' `_columns` is their squared distances."""
    lengths = points.square().sum(-1, keepdim=True)
    return torch.cat([-2 * points, lengths, torch.ones_like(lengths)], dim=-1)


def _columns(points: Tensor) -> Tensor:
    lengths = points.mT.square().sum(-2, keepdim=True)
    return torch.cat([points.mT, torch.ones_like(lengths), lengths], dim=-2)


def _nearest(centres: Tensor, columns: Tensor) -> Tensor:
    """Return the index of each point's nearest centre.

    `argmin` takes ten times as long as `amin`, so each distance carries its index in its lowest bits. Non-
    negative floats are ordered as their bits are, and a negative distance is a rounded zero.
    """
    bits = (_rows(centres) @ columns).view(torch.int32)
    index = torch.arange(centres.shape[-2], dtype=torch.int32, device=bits.device)
    return (bits.bitwise_and_(~INDEX_MASK).bitwise_or_(index[:, None]).amin(-2) & INDEX_MASK).long()


def _initial_centres(points: Tensor, k: int, generator: torch.Generator) -> Tensor:
    """Greedy k-means++: draw several candidates for each centre and keep the best.

    With only about three points per centre, the seeding decides the error, and Lloyd's rounds barely move it.
    """
    problems, m, _ = points.shape
    rows, columns, zero = _rows(points).flatten(0, 1), _columns(points), points.new_zeros(())
    draws = torch.rand(k, problems, 2 + int(math.log(k)), generator=generator).to(points.device)
    each = torch.arange(problems, device=points.device)
    first_point, first_draw = each[:, None] * m, each * draws.shape[2]

    def distances(places: Tensor) -> Tensor:
        return rows.index_select(0, places.flatten()).view(*places.shape, -1) @ columns

    drawn = first_point + (draws[0, :, :1] * m).long().clamp(max=m - 1)
    chosen, gaps = [drawn[:, 0]], distances(drawn)[:, 0].clamp_(min=0)
    for draw in draws[1:]:
        running = gaps.cumsum(1)
        drawn = first_point + torch.searchsorted(running, draw * running[:, -1:]).clamp_(max=m - 1)
        outcomes = distances(drawn).clamp_(zero, gaps[:, None])
        best = first_draw + outcomes.sum(2).argmin(1)
        chosen.append(drawn.take(best))
        gaps = outcomes.flatten(0, 1).index_select(0, best)
    return points.flatten(0, 1)[torch.stack(chosen, dim=1)]


def _lloyd(points: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
    columns = _columns(points)
    codes, counted = _nearest(centres, columns), columns[:, :-1]  # its row of ones counts a centre's points
    for _ in range(MAX_ROUNDS):
        sums = counted.new_zeros(*counted.shape[:2], centres.shape[1])
        sums = sums.scatter_add_(2, codes[:, None].expand_as(counted), counted).mT
        centres = torch.where(sums[..., -1:] > 0, sums[..., :-1] / sums[..., -1:], centres)
        before, codes = codes, _nearest(centres, columns)
        if torch.equal(before, codes):
            break
    return centres, codes
