"""Error rates with their variance, for the FC study's comparisons."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from sweeps.results.seeds import margin


@dataclass(frozen=True)
class Estimate:
    value: float
    variance: float = 0
    freedom: float = math.inf
    """The degrees of freedom of the variance."""

    def __sub__(self, other: Estimate) -> Estimate:
        """Subtract an independent estimate. Taking the fewer degrees of freedom is conservative."""
        freedom = min(self.freedom, other.freedom)
        return Estimate(self.value - other.value, self.variance + other.variance, freedom)

    @property
    def margin(self) -> float:
        return margin(self.variance, self.freedom)

    @property
    def sign(self) -> int:
        """Zero unless its 95% interval lies on one side of zero."""
        return (self.value > self.margin) - (self.value < -self.margin)


@dataclass(frozen=True)
class Noise:
    """The standard deviation of one run's error on a split."""

    deviation: float
    freedom: float

    @classmethod
    def of(cls, nets: Iterable[Sequence[float]], images: float) -> Self:
        """Pool the variance of each net's errors over its seeds. With one seed, use the binomial variance.

        The deviation is at least one image's share, however well a few seeds happen to agree.
        """
        runs = [errors for errors in nets if errors]
        if freedom := sum(len(errors) - 1 for errors in runs):
            variance = sum(len(errors) * statistics.pvariance(errors) for errors in runs) / freedom
        else:
            variance = max((errors[0] * (100 - errors[0]) for errors in runs), default=0) / images
        return cls(max(math.sqrt(variance), 100 / images), freedom or math.inf)

    @property
    def from_seeds(self) -> bool:
        return math.isfinite(self.freedom)

    def mean(self, errors: Sequence[float]) -> Estimate:
        return Estimate(statistics.fmean(errors), self.deviation**2 / len(errors), self.freedom)
