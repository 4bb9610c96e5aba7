from hypothesis import given
from hypothesis import strategies as st

from sweeps.config.search_settings import EarlyStopping
from sweeps.search.halving import SuccessiveHalving


def epochs_trained(halving, key, curve, search_id="a"):
    ends = (n for n in range(1, len(curve) + 1) if not halving.passes(search_id, key, curve[:n], len(curve)))
    return next(ends, len(curve))


def test_the_best_third_passes_at_a_tenth_and_at_three_tenths_of_the_run():
    halving = SuccessiveHalving(EarlyStopping())
    curves = [[5] * 30, [6] * 30, [4] * 3 + [9] * 27, [7] * 30, [8] * 30, [4.5] * 30, [4] * 30]
    assert [epochs_trained(halving, str(n), c) for n, c in enumerate(curves)] == [30, 3, 9, 3, 3, 30, 30]
    assert epochs_trained(halving, "other", [99] * 30, search_id="b") == 30


@given(st.integers(1, 40), st.integers(2, 5), st.lists(st.integers(0, 100), min_size=1, max_size=20))
def test_a_net_that_leads_throughout_is_never_stopped_and_none_is_past_halfway(epochs, reduction, errors):
    halving = SuccessiveHalving(EarlyStopping(reduction=reduction))
    trained = [epochs_trained(halving, str(n), [error] * epochs) for n, error in enumerate(errors)]
    assert trained[0] == trained[errors.index(min(errors))] == epochs
    assert all(count == epochs or count <= (epochs + 1) // 2 for count in trained)
