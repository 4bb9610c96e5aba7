"""Many small, independent k-means problems solved at once."""

import math

import torch
from torch import Tensor

MAX_ROUNDS = 30
DISTANCES_AT_ONCE = {"cpu": 2**21, "cuda": 2**27}


def kmeans(points: Tensor, k: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """For `points` (problems, m, d), the centres (problems, k, d) and each point's centre (problems, m)."""
    at_once = max(1, DISTANCES_AT_ONCE[points.device.type] // (points.shape[1] * k))
    solved = [_refine(part, _seed(part, k, generator)) for part in points.contiguous().split(at_once)]
    return torch.cat([centres for centres, _ in solved]), torch.cat([codes for _, codes in solved])


def nearest(points: Tensor, centres: Tensor) -> Tensor:
    """For each of the `points` (m, d), the index of the nearest of the `centres` (k, d)."""
    parts = points.split(max(1, DISTANCES_AT_ONCE[points.device.type] // len(centres)))
    return torch.cat([_squared_distances(part[None], centres[None])[0].argmin(1) for part in parts])


def _squared_distances(first: Tensor, second: Tensor) -> Tensor:
    lengths = first.square().sum(2)[:, :, None] + second.square().sum(2)[:, None, :]
    return lengths.baddbmm_(first, second.mT, alpha=-2).clamp_(min=0)


def _seed(points: Tensor, k: int, generator: torch.Generator) -> Tensor:
    """Greedy k-means++: draw several candidates for each centre and keep the best.

    With only three or so points a centre, the seeding decides the error, and Lloyd's rounds barely move it.
    """
    problems, m, _ = points.shape
    each = torch.arange(problems, device=points.device)
    draws = torch.rand(k, problems, 2 + int(math.log(k)), generator=generator).to(points.device)
    centres = [points[each, (draws[0, :, 0] * m).long().clamp(max=m - 1)]]
    gaps = _squared_distances(centres[0][:, None], points)[:, 0]
    for draw in draws[1:]:
        running = gaps.cumsum(1)
        drawn = torch.searchsorted(running, draw * running[:, -1:]).clamp(max=m - 1)
        candidates = points[each[:, None], drawn]
        outcomes = torch.minimum(_squared_distances(candidates, points), gaps[:, None])
        best = outcomes.sum(2).argmin(1)
        centres.append(candidates[each, best])
        gaps = outcomes[each, best]
    return torch.stack(centres, dim=1)


def _refine(points: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
    codes = _squared_distances(points, centres).argmin(2)
    for _ in range(MAX_ROUNDS):
        index = codes[:, :, None].expand_as(points)
        centres = centres.scatter_reduce(1, index, points, "mean", include_self=False)
        before, codes = codes, _squared_distances(points, centres).argmin(2)
        if torch.equal(before, codes):
            break
    return centres, codes
