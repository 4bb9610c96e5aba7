import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweeps.dotted import canonical
from sweeps.engine.outcome import Outcome
from sweeps.engine.sampler import Suggestion
from sweeps.results.records import Record, Trial
from sweeps.search.optuna_samplers import GridSampler
from tests.sweeps.inline import small

TWELVE = {"hierarchy.K": {"low": 2, "high": 4}, "gating.beta": [1, None], "pq": [None, {"s": 2, "k": 4}]}
WIDE = {"gating.beta": {"low": 1, "high": 101}, "hierarchy.gamma": {"low": 1, "high": 101}}


def outcome(point):
    """Error falls and size rises with β."""
    beta = point["gating.beta"] or 100
    return Outcome(
        metrics={"val_error": 101 - beta, "model_bytes": beta, "flops": point.get("hierarchy.gamma", 1)}
    )


def explore(sweep, earlier=(), stop=None, at_once=1, judge=outcome):
    search, trials, waiting = sweep.sampler_class(sweep, {canonical(t.point): t for t in earlier}), [], []
    while len(trials) != stop:
        while len(waiting) < at_once and (suggestion := search.ask()):
            waiting.append(suggestion.point)
        if not waiting:
            break
        point = waiting.pop(0)
        search.tell(point, found := judge(point))
        record = Record(
            trial=0, settings=sweep.settings(point), data_digest="", started=0, finished=0, outcome=found
        )
        trials.append(Trial(point=point, settings=record.settings, record=record))
    return trials


def betas(trials):
    return [trial.point["gating.beta"] for trial in trials]


@pytest.mark.parametrize("sampler", ["grid", "random", "tpe", "nsga2"])
@given(stop=st.integers(0, 12), at_once=st.integers(1, 5), objectives=st.integers(1, 2))
def test_each_point_is_tried_once_however_it_is_interrupted(sampler, stop, at_once, objectives):
    search = {"sampler": sampler, "trials": 100, "objectives": ["val_error", "model_bytes"][:objectives]}
    sweep = small(space=TWELVE, search=search)
    first = explore(sweep, stop=stop, at_once=at_once)
    trials = first + explore(sweep, first, at_once=at_once)
    assert sorted(canonical(t.point) for t in trials) == sorted(map(canonical, sweep.space.points()))


def test_a_larger_budget_adds_new_points():
    first = explore(small(space=WIDE, search={"sampler": "random", "trials": 5}))
    more = explore(small(space=WIDE, search={"sampler": "random", "trials": 8}), first)
    assert len(set(betas(first + more))) == 8


def test_a_sweep_with_no_space_is_one_trial():
    search = GridSampler(small(), {})
    assert [search.ask(), search.ask()] == [Suggestion({}), None]


@pytest.mark.parametrize("sampler", ["tpe", "nsga2"])
@pytest.mark.parametrize("objectives", [["val_error"], ["val_error", "flops"]])
def test_a_resumed_sampler_heeds_what_was_learnt_about_a_constraint(sampler, objectives):
    def resumed(**limit):
        sweep = small(
            space=WIDE, search={"sampler": sampler, "trials": 60, "objectives": objectives, **limit}
        )
        first = explore(sweep, stop=48)
        later = betas(explore(sweep, first))
        if sampler == "nsga2":  # half of its values are mutations, which are random
            later = [beta for beta in later if beta in betas(first)]
        return statistics.median(later)

    assert resumed(constraints={"model_bytes": 30}) < 35
    assert resumed() > 60


@pytest.mark.parametrize("sampler", ["tpe", "nsga2"])
@pytest.mark.parametrize("constraints", [{}, {"model_bytes": 90}])
@pytest.mark.parametrize("objectives", [["val_error"], ["val_error", "flops"]])
def test_samplers_move_away_from_points_that_diverge(sampler, constraints, objectives):
    def judge(point):
        return Outcome(state="diverged") if point["gating.beta"] > 30 else outcome(point)

    search = {"sampler": sampler, "trials": 60, "objectives": objectives, "constraints": constraints}
    assert statistics.median(betas(explore(small(space=WIDE, search=search), judge=judge)[-20:])) < 35


@pytest.mark.parametrize("sampler", ["grid", "tpe"])
def test_only_failed_points_are_tried_again(sampler):
    sweep = small(space=TWELVE, search={"sampler": sampler})
    states = iter(["failed", "diverged", "infeasible", "failed", *["diverged"] * 8])
    first = explore(sweep, judge=lambda point: Outcome(state=next(states)))
    assert [trial.point for trial in explore(sweep, first)] == [first[0].point, first[3].point]
