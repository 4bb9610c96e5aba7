"""The paper's search for a head (section 4.1)."""

import math
from collections.abc import Callable, Iterator

from sweeps.config.settings import Head
from sweeps.config.space import Heads

Score = tuple[float, ...]
"""Lower is better."""
WORST: Score = (math.inf,)


def rounds(space: Heads, scores: Callable[[list[Head]], list[Score] | None]) -> Iterator[list[Head]]:
    """Yield each round's heads, up to the first round that has no `scores` yet, or that brings no gain.

    The output layer alone is tried with the first round, whose widths do not depend on it.
    """
    heads: list[Head] = [(), *((width,) for width in space.widths)]
    best = WORST
    while True:
        yield heads
        if (found := scores(heads)) is None:
            return
        score, winner = min(zip(found, heads, strict=True))  # of equals, the narrowest
        if score >= best or not 0 < len(winner) < space.max_depth:
            return
        best, heads = score, [(width, *winner) for width in space.widths if width >= winner[0]]
