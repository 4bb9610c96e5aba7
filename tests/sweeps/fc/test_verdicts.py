import random
from dataclasses import replace

import pytest
from scipy import stats

from sweeps.studies.fc.estimates import Noise
from sweeps.studies.fc.pairs import Pair
from sweeps.studies.fc.published import all_published
from sweeps.studies.fc.verdicts import findings, is_deeper
from sweeps.studies.hdcnn.report.data_set import DataSet

DEEPER, WIDER = DataSet(10, 5000, 500, 500, "deeper"), DataSet(100, 5000, 500, 500, "wider")
HEADS = [(), (128,), (1024,), (4096, 1024)]
FLAT, NEEDS_128, NEEDS_1024 = [30, 30, 30, 30], [40, 30, 30, 30], [50, 40, 30, 30]


def pair(layers, data, errors, test=30, deviation=0.5):
    noise = Noise(deviation, 8)
    estimates = {head: noise.mean([error]) for head, error in zip(HEADS, errors, strict=True)}
    best = min(estimates, key=lambda head: estimates[head].value)
    return Pair(f"net{layers}", layers, data, best, estimates, noise.mean([test] * 3))


def as_the_paper_says(deviation=0.5):
    return [
        pair(5, DEEPER, [50, 40, 30, 30], 30, deviation),
        pair(5, WIDER, [60, 50, 40, 30], 20, deviation),
        pair(13, DEEPER, NEEDS_128, 20, deviation),
        pair(13, WIDER, FLAT, 30, deviation),
    ]


def verdicts(pairs):
    return [finding.verdict for finding in findings(pairs)]


def test_the_verdicts_follow_the_data():
    assert verdicts(as_the_paper_says()) == ["supported"] * 3
    assert verdicts([replace(p, layers=18 - p.layers) for p in as_the_paper_says()]) == ["contradicted"] * 3
    assert verdicts(as_the_paper_says(deviation=20)) == ["within noise"] * 3


def test_one_counterexample_contradicts_and_one_draw_withholds_support():
    *three, last = as_the_paper_says()
    assert verdicts([*three, pair(13, WIDER, FLAT, test=10)])[2] == "contradicted"
    assert verdicts([*three, pair(13, WIDER, FLAT, test=20.1)])[2] == "within noise"
    assert verdicts([*three, replace(last, test=None)])[2] == "supported"


def test_what_the_sweep_does_not_vary_is_not_tested():
    pairs = as_the_paper_says()
    assert verdicts(pairs[::2]) == ["supported", "not tested", "not tested"]
    assert verdicts(pairs[:2]) == verdicts([]) == ["not tested"] * 3
    assert verdicts([pairs[0], replace(pairs[2], condition="base.loss=hinge")]) == ["not tested"] * 3


def test_pure_noise_seldom_gets_a_verdict():
    rng = random.Random(0)

    def noisy(layers, data):
        return pair(layers, data, [rng.gauss(30, 1) for _ in HEADS], rng.gauss(30, 3**-0.5), deviation=1)

    found = [verdicts([noisy(n, data) for n in (5, 13) for data in (DEEPER, WIDER)]) for _ in range(300)]
    for column in zip(*found, strict=True):
        assert column.count("within noise") > 0.93 * len(column)


def test_the_smallest_head_is_the_first_that_noise_can_explain():
    assert pair(5, DEEPER, [40, 31.5, 30.5, 30]).smallest == (128,)  # the margin is 2.31 × 0.5 × √2
    assert pair(5, DEEPER, [40, 31.7, 30.5, 30]).smallest == (1024,)


def test_a_difference_of_means_has_the_interval_of_students_test():
    one, other = [30.1, 31.0, 29.2], [33.0, 32.1, 32.5, 34.0]
    noise = Noise.of([one, other], images=1000)
    difference = noise.mean(one) - noise.mean(other)
    expected = stats.ttest_ind(one, other).confidence_interval()
    assert (difference.value - difference.margin, difference.value + difference.margin) == pytest.approx(
        expected
    )


def test_noise_is_binomial_with_one_seed_and_never_under_one_image():
    assert Noise.of([[20]], images=400).deviation == 2
    assert Noise.of([[2, 2, 2]], images=50).deviation == 2


def test_the_papers_four_data_sets_fall_as_it_says():
    sets = {
        name: DataSet(known.known_by.classes, known.table5["train"], 0, 0, name)
        for name, known in all_published().items()
    }
    deeper = {(a, b) for a in sets for b in sets if is_deeper(sets[a], sets[b])}
    assert deeper == {(a, b) for a in ("cifar10", "crc") for b in ("cifar100", "tiny-imagenet")}


def with_heads(layers, data, errors):
    estimates = {head: Noise(0.5, 8).mean([error]) for head, error in errors.items()}
    return Pair(f"net{layers}", layers, data, min(errors, key=errors.get), estimates, None)


def test_which_widths_happened_to_be_tried_decides_nothing():
    ten, hundred = {(): 35, (10,): 30, (128,): 30}, {(): 35, (100,): 30, (128,): 30}
    grids = [
        with_heads(n, data, errors) for n in (5, 13) for data, errors in ((DEEPER, ten), (WIDER, hundred))
    ]
    assert verdicts(grids)[:2] == ["within noise"] * 2
    screened = [with_heads(5, DEEPER, {(): 35, (512,): 30}), with_heads(13, DEEPER, {(): 35, (256,): 30})]
    assert verdicts(screened)[0] == "within noise"
    assert verdicts([with_heads(5, DEEPER, {(64,): 31, (128,): 30}), screened[1]])[0] == "not tested"
