"""What has to be assumed of a base net that is yet to be trained. It imports no torch."""

import math
from collections.abc import Sequence
from random import Random

STRAY = 0.2
"""The part of its probability that a base net gives to groups other than the true class's own."""
SECONDS_A_TRIAL = 0.1
"""For proposing and recording it."""


def _reaching(K: int, factor: float) -> float:
    """The chance that another group gets 1/(factor × K) or more, if the shares of `STRAY` are exponential."""
    return math.exp(-(K - 1) / (K * factor * STRAY))


def overlap(K: int, gamma: float | None) -> float:
    """In how many groups a class lies."""
    return 1 + (K - 1) * _reaching(K, gamma) if gamma else 1


def grown(own: Sequence[Sequence[int]], gamma: float | None, max_size: int | None) -> list[list[int]]:
    """Each group with its share of the other classes. A larger γ only adds to it, as in equation 2."""
    classes, groups = {c for group in own for c in group}, []
    for k, group in enumerate(own):
        Random(k).shuffle(others := sorted(classes.difference(group)))
        count = round(len(others) * _reaching(len(own), gamma)) if gamma else 0
        room = max(0, max_size - len(group)) if max_size else count
        groups.append(sorted([*group, *others[: min(count, room)]]))
    return groups


def shares_run(groups: Sequence[Sequence[int]], beta: float | None) -> list[float]:
    """For each component, the part of the images that it runs on: its own classes', and some strays."""
    classes, held = len({c for group in groups for c in group}), sum(map(len, groups))
    # Weights are normalised, so overlap thins them.
    strays = _reaching(len(groups), beta * classes / held) if beta and groups else 1
    return [(strays + (1 - strays) * len(group) / classes) * (len(group) > 1) for group in groups]


def views(viewing: int | Sequence[float]) -> float:
    """An image's work, in crops."""
    if isinstance(viewing, int):
        return viewing
    return sum((2 if scale > 0 else 1) * scale**2 for scale in viewing)
