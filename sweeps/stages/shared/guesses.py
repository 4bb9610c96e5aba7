"""What a dry run assumes about nets that are yet to be trained."""

import math
from collections.abc import Sequence
from random import Random

STRAY = 0.2
"""The fraction of its probability that a base net gives to groups other than the true class's own."""
FAVOURED_WIDTH = 256
"""The width of the one hidden layer that is assumed to win a search for a head."""


def chance_of_reaching(K: int, factor: float) -> float:
    """The chance that another group gets 1/(factor × K) or more, if the shares of `STRAY` are exponential."""
    return math.exp(-(K - 1) / (K * factor * STRAY))


def grown(own: Sequence[Sequence[int]], gamma: float | None, max_size: int | None) -> list[list[int]]:
    """Return each group with its share of the other classes. A larger γ only adds to it, as in equation 2."""
    classes, groups = {c for group in own for c in group}, []
    for k, group in enumerate(own):
        Random(k).shuffle(others := sorted(classes.difference(group)))
        count = round(len(others) * chance_of_reaching(len(own), gamma)) if gamma else 0
        room = max(0, max_size - len(group)) if max_size else count
        groups.append(sorted([*group, *others[: min(count, room)]]))
    return groups


def shares_run(groups: Sequence[Sequence[int]], beta: float | None) -> list[float]:
    """Return the fraction of images that each component runs on: those of its classes, and some others."""
    classes, held = len({c for group in groups for c in group}), sum(map(len, groups))
    # Weights are normalised, so overlap thins them.
    strays = chance_of_reaching(len(groups), beta * classes / held) if beta and groups else 1
    return [(strays + (1 - strays) * len(group) / classes) * (len(group) > 1) for group in groups]


def crops(views: int | Sequence[float]) -> float:
    """Return the work of one image's views, in crops."""
    if isinstance(views, int):
        return views
    return sum((2 if scale > 0 else 1) * scale**2 for scale in views)


def error(head: Sequence[int], size: float) -> float:
    """Return an error that only picks the winner: the favoured head, then the largest model.

    It is lower than any stored trial's.
    """
    distance = abs(math.log2(head[0] / FAVOURED_WIDTH)) + 100 * (len(head) - 1) if head else 50
    return (distance + 1 / (2 + size)) / 1e6
