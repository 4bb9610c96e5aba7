"""95% confidence intervals for the difference between two error rates, in percentage points."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sweeps.results.seeds import margin


@dataclass(frozen=True)
class Difference:
    """The first model's error minus the second's. Below zero, the first is better."""

    value: float
    low: float
    high: float
    paired: bool = True

    @property
    def sign(self) -> int:
        """-1 or 1, or 0 if the interval includes zero."""
        return (self.low > 0) - (self.high < 0)

    @property
    def standard_error(self) -> float:
        return (self.high - self.low) / (2 * margin(1, math.inf))

    @classmethod
    def by_image(
        cls, first: NDArray[np.bool_], second: NDArray[np.bool_], weights: NDArray[Any] | None = None
    ) -> Self:
        """Return the paired interval, from whether each model got each image wrong.

        Adding one disagreement each way (Bonett and Price's adjustment) keeps it valid when there are few.
        With `weights`, the errors are weighted means, and the two added images have the largest weight.
        """
        gaps = first.astype(float) - second
        given = np.ones(len(gaps)) if weights is None else weights
        padded, shares = np.append(gaps, [-1, 1]), np.append(given, [given.max()] * 2)
        shares /= shares.sum()
        centre = float(shares @ padded)
        variance = float(np.square(shares * (padded - centre)).sum())
        return cls._of_shares(float(np.average(gaps, weights=given)), centre, variance, True)

    @classmethod
    def of_totals(cls, first: float, second: float, images: float) -> Self:
        """Return Agresti and Caffo's unpaired interval, from two error rates alone. It is wider."""
        a, b = ((error / 100 * images + 1) / (images + 2) for error in (first, second))
        variance = (a * (1 - a) + b * (1 - b)) / (images + 2)
        return cls._of_shares((first - second) / 100, a - b, variance, False)

    @classmethod
    def by_seed(cls, differences: Sequence[float]) -> Self:
        """Return Student's interval, from one difference per seed."""
        mean, count = statistics.fmean(differences), len(differences)
        half = margin(statistics.variance(differences) / count, count - 1)
        return cls(mean, mean - half, mean + half)

    @classmethod
    def _of_shares(cls, value: float, centre: float, variance: float, paired: bool) -> Self:
        half = margin(variance, math.inf)
        return cls(100 * value, 100 * max(-1, centre - half), 100 * min(1, centre + half), paired)


def class_weights(labels: NDArray[Any]) -> NDArray[Any]:
    """Return a weight for each image, such that every class counts the same."""
    return np.asarray(1 / np.bincount(labels)[labels])
