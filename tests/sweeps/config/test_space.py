import statistics
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweeps.config.space import Interval, Steps
from tests.sweeps.inline import small


@pytest.mark.parametrize("name", ["base.lr", "base.iterations"])
@pytest.mark.parametrize(("log", "quartiles"), [(True, [1e2, 1e3, 1e4]), (False, [25e3, 50e3, 75e3])])
def test_a_range_is_sampled_on_its_scale(name, log, quartiles):
    space, random = small(space={name: {"low": 10, "high": 100_000, "log": log}}).space, Random(0)
    drawn = [space.sample(random)[name] for _ in range(10_000)]
    assert statistics.quantiles(drawn) == pytest.approx(quartiles, rel=0.15)


@given(st.integers(1, 10**6), st.integers(1, 4))
def test_a_log_range_gives_all_of_its_values_and_no_others(low, more):
    whole, real = Steps(range(low, low + more + 1), log=True), Interval(low, low + more, log=True)
    random = Random(0)
    assert {whole.draw(random) for _ in range(200)} == set(whole.codes)
    assert all(low <= real.draw(random) <= low + more for _ in range(20))
