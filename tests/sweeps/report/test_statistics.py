import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_1samp

from sweeps.engine.metric import Metric
from sweeps.report.axes import Axis
from sweeps.report.importance import shares
from sweeps.results.intervals import Difference


@pytest.mark.parametrize(
    ("images", "both", "first", "second"), [(60, 0.1, 0.03, 0.01), (2000, 0.2, 0.05, 0.04)]
)
def test_the_paired_interval_covers_the_truth_and_is_narrower_than_the_unpaired(images, both, first, second):
    kinds = np.random.default_rng(0).choice(
        4, (1000, images), p=[both, first, second, 1 - both - first - second]
    )
    wrong = [(np.isin(kind, (0, 1)), np.isin(kind, (0, 2))) for kind in kinds]
    paired = [Difference.by_image(a, b) for a, b in wrong]
    unpaired = [Difference.of_totals(100 * a.mean(), 100 * b.mean(), images) for a, b in wrong]
    covered = np.mean([d.low <= 100 * (first - second) <= d.high for d in paired])
    assert 0.93 <= covered <= (0.97 if images > 100 else 1)
    assert np.mean([d.high - d.low for d in paired]) < 0.7 * np.mean([d.high - d.low for d in unpaired])


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=200))
def test_a_difference_turns_about_with_its_models_and_a_model_ties_with_itself(pairs):
    a, b = np.array(pairs).T
    there, back = Difference.by_image(a, b), Difference.by_image(b, a)
    assert (there.value, there.low, there.high) == pytest.approx((-back.value, -back.high, -back.low))
    assert -100 <= there.low <= there.value <= there.high <= 100
    assert there.value == pytest.approx(100 * (a.mean() - b.mean()))
    assert Difference.by_image(a, a).sign == 0


def test_the_interval_over_seeds_is_students():
    found = Difference.by_seed(differences := [-1.0, -0.4, -0.9])
    assert (found.low, found.high) == pytest.approx(tuple(ttest_1samp(differences, 0).confidence_interval()))


def test_on_a_grid_importance_is_each_fields_share_of_the_variance():
    a, b, idle = np.array(list(itertools.product(range(4), range(3), range(5)))).T
    metrics = np.column_stack([2 * a + b, np.full(len(a), 0.1)])
    expected = np.array([[4 * a.var(), 0], [b.var(), 0], [0, 0]]) / (2 * a + b).var()
    assert shares([a, b, idle], metrics) == pytest.approx(expected, abs=1e-9)


def test_a_field_gets_no_credit_for_moving_with_another_or_for_having_many_levels():
    random = np.random.default_rng(0)
    cause, many = random.integers(3, size=400), random.integers(40, size=400)
    follower = np.where(random.random(400) < 0.7, cause, random.integers(3, size=400))
    found = shares([cause, follower, many], (cause + random.normal(0, 0.8, 400))[:, None])[:, 0]
    assert found[0] > 0.15 > 0.03 > max(found[1:])


@given(st.lists(st.floats(1e-6, 1e13), min_size=1, max_size=5), st.booleans())
def test_an_axis_holds_its_values_and_a_few_ticks(values, log):
    axis = Axis.of_numbers("", values, log=log)
    assert all(0 < axis.place(value) < 1 for value in values)
    assert 1 <= len(axis.ticks) <= 8
    assert all(-1e-6 <= place <= 1 + 1e-6 for place, _ in axis.ticks)


@pytest.mark.parametrize(("maximize", "left_out"), [(True, -50), (False, 50)])
def test_an_axis_leaves_out_only_the_outliers_on_the_bad_side(maximize, left_out):
    values = [-50, 0.7, 0.8, 0.85, 0.9, 1, 50]
    axis = Axis.without_outliers(Metric("val_score", maximize=maximize), values, [])
    assert [value for value in values if not 0 <= axis.place(value) <= 1] == [left_out]
