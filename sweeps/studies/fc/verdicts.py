"""Tests the paper's three conclusions (section 5) against a sweep's results.

Each is a set of comparisons between the shallowest and the deepest backbone. A comparison is a difference in
error that the conclusion predicts to be positive.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sweeps.studies.fc.estimates import Estimate
from sweeps.studies.fc.pairs import Pair
from sweeps.studies.hdcnn.report.data_set import DataSet

VERDICTS = {1: "supported", -1: "contradicted", 0: "within noise"}
DEPTH_RATIO = 1.5
"""A deeper data set has at least this many times as many images per class as a wider one."""
UNEQUAL_RATIO = 1.25
"""Data sets whose totals differ by this factor differ in more than depth."""


@dataclass(frozen=True)
class Comparison:
    claim: str
    measure: str
    difference: Estimate

    @property
    def verdict(self) -> str:
        return VERDICTS[self.difference.sign]


@dataclass(frozen=True)
class Finding:
    claim: str
    needs: str
    comparisons: list[Comparison]

    @property
    def verdict(self) -> str:
        """One clear counterexample refutes a general claim, and it takes every comparison to support it."""
        signs = [comparison.difference.sign for comparison in self.comparisons]
        return VERDICTS[min(signs)] if signs else "not tested"


def findings(pairs: Sequence[Pair]) -> list[Finding]:
    nets, sets = [*_shallow_and_deep(pairs)], [*_deeper_and_wider(pairs)]
    shallow, deep = [pair for pair, _ in nets], [pair for _, pair in nets]
    by_data = [_needs_more(wider, deeper) for deeper, wider in sets if deeper in shallow and wider in shallow]
    by_data += [_needs_more(deeper, wider) for deeper, wider in sets if deeper in deep and wider in deep]
    deeper_sets, wider_sets = {pair.data for pair, _ in sets}, {pair.data for _, pair in sets}
    better = [_is_better(d, s) for s, d in nets if s.data in deeper_sets - wider_sets]
    better += [_is_better(s, d) for s, d in nets if s.data in wider_sets - deeper_sets]
    both = "two backbones of different depth, each on a deeper and a wider data set"
    return [
        Finding(
            "Shallow nets need more FC neurons than deep nets, whatever the data set.",
            "two backbones of different depth on one data set, with several heads each",
            [*filter(None, itertools.starmap(_needs_more, nets))],
        ),
        Finding(
            "Shallow nets need more FC neurons on wider data sets than on deeper ones; deep nets need fewer.",
            f"{both}, with several heads each",
            [*filter(None, by_data)],
        ),
        Finding(
            "Deep nets do better on deeper data sets, and shallow nets on wider ones.",
            f"{both}, with their finalists tested",
            [*filter(None, better)],
        ),
    ]


def is_deeper(one: DataSet, other: DataSet) -> bool:
    """True if it has fewer classes than the other, and clearly more images per class."""
    return one.classes < other.classes and one.per_class >= DEPTH_RATIO * other.per_class


def _shallow_and_deep(pairs: Sequence[Pair]) -> Iterator[tuple[Pair, Pair]]:
    depths = sorted({pair.layers for pair in pairs})
    for one, other in itertools.permutations(pairs, 2):
        alike = (one.data, one.condition) == (other.data, other.condition)
        if alike and depths[0] == one.layers < other.layers == depths[-1]:
            yield one, other


def _deeper_and_wider(pairs: Sequence[Pair]) -> Iterator[tuple[Pair, Pair]]:
    for one, other in itertools.permutations(pairs, 2):
        if (one.net, one.condition) == (other.net, other.condition) and is_deeper(one.data, other.data):
            yield one, other


def _needs_more(one: Pair, other: Pair) -> Comparison | None:
    """Compare what each pair loses when limited to the smaller of their sufficient head sizes.

    The one that needs more neurons loses more. Both must have been trained at that size: with 100 classes,
    no head of 16 neurons is tried.
    """
    sizes = sorted({*map(sum, one.errors)} & {*map(sum, other.errors)})
    if not sizes or min(len(one.errors), len(other.errors)) < 2:
        return None
    enough = min(sum(one.smallest), sum(other.smallest))
    most = next((size for size in sizes if size >= enough), sizes[-1])
    losses = [pair.loss_within(most) for pair in (one, other)]
    limit = f"at most {most:,} hidden neurons" if most else "no hidden layer"
    totals = sorted(pair.data.train for pair in (one, other))
    return Comparison(
        _claim(one, "needs more than", other),
        f"With {limit}, they lose {losses[0].value:.2f} and {losses[1].value:.2f} points on validation."
        + " The data sets' totals are unequal." * (totals[1] > UNEQUAL_RATIO * totals[0]),
        losses[0] - losses[1],
    )


def _is_better(one: Pair, other: Pair) -> Comparison | None:
    if not (one.test and other.test):
        return None
    return Comparison(
        _claim(one, "is better than", other),
        f"Their test accuracies are {100 - one.test.value:.2f}% and {100 - other.test.value:.2f}%.",
        other.test - one.test,
    )


def _claim(one: Pair, relation: str, other: Pair) -> str:
    if one.data == other.data:
        claim = f"On {one.data.name}, {one.net} {relation} {other.net}"
    else:
        claim = f"{one.net} on {one.data.name} {relation} on {other.data.name}"
    return f"{claim}, with {one.condition}" if one.condition else claim
