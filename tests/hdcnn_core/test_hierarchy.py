import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hdcnn_core.errors import InfeasibleError
from hdcnn_core.models.hierarchy import disjoint_groups, overlapping_groups


def test_planted_groups_are_found():
    random = np.random.default_rng(0)
    planted = random.permutation(np.repeat(range(4), [3, 5, 8, 14]))
    counts = random.poisson(np.where(planted[:, None] == planted, 4, 0.1)) + 50 * np.eye(30)
    confusion = counts / counts.sum(axis=1, keepdims=True)
    expected = sorted(np.flatnonzero(planted == k).tolist() for k in range(4))
    assert disjoint_groups(confusion, confusion, 4, seed=0) == expected


def test_with_no_mistakes_the_mean_probabilities_decide():
    mean = np.eye(4) + 1e-4 * np.eye(4)[::-1]
    assert disjoint_groups(np.eye(4), mean, 2, seed=0) == [[0, 3], [1, 2]]


@given(st.integers(2, 14), st.sampled_from([0, 1e-9, 0.3]), st.data())
def test_any_confusion_gives_K_non_empty_groups_that_only_grow_with_gamma(classes, noise, data):
    K, seed = data.draw(st.integers(1, classes)), data.draw(st.integers(0, 99))
    mean = np.eye(classes) + noise * np.random.default_rng(seed).random((classes, classes)) ** 4
    mean /= mean.sum(axis=1, keepdims=True)
    groups = disjoint_groups(np.eye(classes), mean, K, seed)
    assert groups == disjoint_groups(np.eye(classes), mean, K, seed)
    assert len(groups) == K
    assert all(groups)
    assert sorted(label for group in groups for label in group) == list(range(classes))
    for gamma in (0.01, 2, 50):
        for own, grown in zip(groups, overlapping_groups(groups, mean, gamma), strict=True):
            u = [sum(mean[j, i] for i in own) for j in range(classes)]  # equation 2
            assert grown == [j for j in range(classes) if j in own or u[j] >= 1 / (gamma * K)]


def test_more_groups_than_classes_is_infeasible():
    with pytest.raises(InfeasibleError, match=r"hierarchy\.K"):
        disjoint_groups(np.eye(3), np.eye(3), 4, seed=0)


@given(st.integers(2, 14), st.data())
def test_a_cap_holds_for_every_group_and_the_likeliest_classes_get_the_room(classes, data):
    K, seed = data.draw(st.integers(1, classes)), data.draw(st.integers(0, 99))
    cap = data.draw(st.integers(-(-classes // K), classes))
    mean = np.random.default_rng(seed).dirichlet([0.3] * classes, classes)
    groups = disjoint_groups(mean, mean, K, seed, cap)
    assert sorted(label for group in groups for label in group) == list(range(classes))
    assert [0 < len(group) <= cap for group in groups] == [True] * K
    pairs = overlapping_groups(groups, mean, 5), overlapping_groups(groups, mean, 5, cap)
    for own, free, capped in zip(groups, *pairs, strict=True):
        others = sorted(set(free) - set(own), key=lambda j: -mean[j, own].sum())
        assert capped == sorted([*own, *others][:cap])


def test_a_cap_that_leaves_a_class_out_is_infeasible():
    with pytest.raises(InfeasibleError, match=r"hierarchy\.max_size"):
        disjoint_groups(np.eye(5), np.eye(5), 2, seed=0, max_size=2)
