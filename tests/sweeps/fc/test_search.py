"""The searches for a head, fed with figures in place of trainings."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from optuna.trial import TrialState

from sweeps.config.sweep import Sweep
from sweeps.dotted import canonical
from sweeps.engine.outcome import Outcome
from sweeps.engine.store import Artifact, TrialInputs
from sweeps.run.proposals import Proposal
from sweeps.run.trial_job import TrialJob
from sweeps.search.optuna_samplers import TPESampler
from sweeps.search.searches import Searches
from sweeps.studies.fc.published import all_published

TABLE_3 = all_published()["cifar10"]


def fc(space=None, **search):
    return Sweep.parse({"name": "fc", "study": "fc", "space": space or {}, "search": search})


def explore(sweep, judge, trials=None, classes=10, at_once=100, stop=None):
    """Returns the trials, and each wave of (head, whether it was screened) that was given out together."""
    trials, waves, open_ = {} if trials is None else trials, [], []
    data = Artifact(key="data", spec={}, inputs={}, result={"classes": range(classes)})
    searches = Searches(sweep, dict.fromkeys(sweep.data_sets(), data), trials)
    while searches.remaining and stop != 0:
        wave = []
        while len(open_) < at_once and (asked := searches.ask()):
            open_.append(asked)
            wave.append((tuple(asked[0]["model.head"]), bool(asked[1])))
        waves += [wave] * bool(wave)
        point, screening = open_.pop(0)
        found = judge(settings := sweep.settings(point))
        if not isinstance(found, Outcome):
            found = Outcome(metrics={"screened_val_error" if screening else "val_error": found})
        order, earlier = TrialJob(settings, TrialInputs(data), screening), trials.get(canonical(point))
        trials[canonical(point)] = Proposal(order, point, sweep.search_of(point), 0, earlier).trial(found)
        searches.tell(point, found)
        stop = stop and stop - 1
    return trials, waves


def table_3(settings):
    return 100 - TABLE_3.accuracies(settings.model.backbone)[settings.model.head]


def heads(trials, state="complete", backbone=None):
    return {
        trial.settings.model.head: trial.record.outcome.metrics.get("val_error")
        for trial in trials.values()
        if trial.record.outcome.state == state and backbone in (None, trial.settings.model.backbone)
    }


@given(stop=st.integers(0, 51), at_once=st.integers(1, 30))
def test_table_3s_accuracies_give_its_rows_and_winners_however_the_search_is_interrupted(stop, at_once):
    sweep = fc({"model.backbone": ["cnn1", "cnn2", "cnn3"]}, sampler="greedy")
    trials, _ = explore(sweep, table_3, at_once=at_once, stop=stop)
    _, later = explore(sweep, table_3, trials, at_once=at_once)
    assert sum(map(len, later)) == 51 - stop
    for backbone, rows, winner in [
        ("cnn1", 20, (4096, 4096, 64)),
        ("cnn2", 17, (4096, 256)),
        ("cnn3", 14, (1024,)),
    ]:
        errors = heads(trials, backbone=backbone)
        assert errors.keys() == TABLE_3.accuracies(backbone).keys()
        assert (len(errors), min(errors, key=errors.get)) == (rows, winner)


def test_a_whole_round_is_given_out_at_once_and_the_next_waits_for_it():
    _, waves = explore(fc({"model.backbone": ["cnn1"]}, sampler="greedy"), table_3)
    assert list(map(len, waves)) == [11, 7, 1, 1]


@pytest.mark.parametrize(
    ("classes", "ceiling", "widths"), [(100, 512, [100, 128, 256, 512]), (4, 20, [4, 8, 16]), (64, 64, [64])]
)
def test_widths_run_from_the_classes_to_the_ceiling_and_a_tie_is_no_gain(classes, ceiling, widths):
    trials, _ = explore(fc(sampler="greedy", max_width=ceiling), lambda settings: 5, classes=classes)
    assert list(heads(trials)) == [(), *((width,) for width in widths)]


def test_it_ends_at_the_greatest_depth():
    trials, _ = explore(fc(sampler="greedy", max_width=16, max_depth=3), lambda s: -sum(s.model.head))
    assert list(heads(trials)) == [(), (10,), (16,), (16, 16), (16, 16, 16)]


def test_a_head_over_a_constraint_does_not_lead_the_next_round():
    def judge(settings):
        return Outcome(metrics={"val_error": -sum(settings.model.head), "params": sum(settings.model.head)})

    trials, _ = explore(fc(max_width=32, constraints={"params": 20}), judge)
    assert list(heads(trials))[4:] == [(16, 16), (32, 16)]


def test_a_failed_head_holds_nothing_up_and_changes_the_path_when_it_is_retried():
    def judge(settings):
        return Outcome(state="failed") if settings.model.head == (256,) else table_3(settings)

    sweep = fc({"model.backbone": ["cnn2"]}, sampler="greedy")
    figures = TABLE_3.accuracies("cnn2")
    trials, _ = explore(sweep, lambda s: judge(s) if s.model.head in figures else 50)
    assert (32, 32) in heads(trials)
    _, waves = explore(sweep, table_3, trials)
    assert waves[0] == [((256,), False)]
    assert figures.keys() <= heads(trials).keys()


@given(stop=st.integers(0, 20), at_once=st.integers(1, 12), keep=st.integers(1, 3))
def test_screening_takes_the_same_path_and_trains_only_the_best_and_the_trunk(stop, at_once, keep):
    sweep = fc({"model.backbone": ["cnn2"]}, screening={"keep": keep})
    trials, _ = explore(sweep, table_3, at_once=at_once, stop=stop)
    _, later = explore(sweep, table_3, trials, at_once=at_once)
    assert sum(map(len, later)) == max(0, 17 + 1 + keep - stop)
    assert heads(trials).keys() == {(), *[(4096, 256), (256,), (32,)][:keep]}
    assert set(heads(trials, "pruned").values()) == {None}
    assert all(trial.record.screened for trial in trials.values())


def test_a_screened_sweep_can_be_made_exhaustive_and_screening_takes_no_result_away():
    space = {"model.backbone": ["cnn3"]}
    trials, _ = explore(fc(space), table_3)
    _, waves = explore(fc(space, sampler="greedy"), table_3, trials)
    assert (sum(map(len, waves)), len(heads(trials))) == (12, 14)
    _, waves = explore(fc(space, screening={"share": 0.5}), table_3, trials)
    assert ({screened for wave in waves for _, screened in wave}, len(heads(trials))) == ({True}, 14)


def test_where_the_net_without_a_head_diverges_every_head_is_trained_in_full():
    answers = iter([Outcome(state="diverged")] * 4)  # the three screenings, and that net's own trial
    trials, _ = explore(fc(max_width=16), lambda settings: next(answers, 5))
    assert (list(heads(trials, "diverged")), list(heads(trials))) == (
        [()],
        [(10,), (16,), (10, 10), (16, 10)],
    )


def test_listed_heads_can_be_screened():
    sweep = fc({"model.head": [[width] for width in range(1, 41)]}, sampler="screen")
    trials, _ = explore(sweep, lambda settings: abs(settings.model.head[0] - 33))
    assert (list(heads(trials)), len(trials)) == ([(33,)], 40)
    assert max(len(trial.record.screening.heads) for trial in trials.values()) == 16


@pytest.mark.parametrize("sampler", ["random", "tpe", "nsga2"])
def test_optunas_samplers_try_each_depth_and_width_once_for_each_pair(sampler):
    sweep = fc({"model.backbone": ["cnn1", "cnn3"]}, sampler=sampler, max_width=32, max_depth=2)
    trials, _ = explore(sweep, lambda settings: random.Random(0).random(), at_once=3, stop=9)
    explore(sweep, lambda settings: 1, trials, at_once=3)
    widths = (10, 16, 32)
    expected = {(), *((a,) for a in widths), *((a, b) for a in widths for b in widths)}
    assert heads(trials, backbone="cnn1").keys() == heads(trials, backbone="cnn3").keys() == expected


def test_tpe_learns_the_depth_and_the_last_width():
    def judge(settings):
        head = settings.model.head
        return 10 * abs(len(head) - 3) + (abs(head[-1].bit_length() - 8) if head else 9)

    trials, _ = explore(fc(trials=40), judge, at_once=1, stop=25)
    explore(fc(trials=40), judge, trials, at_once=1)
    assert list(heads(trials).values()).count(0) >= 4  # by chance, one trial in fifty


def test_a_stopped_trial_is_pruned_in_optuna_and_redone_once_stopping_is_off():
    space = {"model.head": [[], [16]]}
    stopped = Outcome(state="pruned", curves={"base.val_error": [50]}, planned_epochs=9)
    search = TPESampler(fc(space, sampler="tpe", early_stopping=True), {})
    search.tell(search.ask().point, stopped)
    assert [(t.state, t.intermediate_values) for t in search.study.trials] == [(TrialState.PRUNED, {1: 50})]

    trials, _ = explore(fc(space, early_stopping=True), lambda s: stopped if s.model.head else 5)
    assert explore(fc(space, early_stopping=True), None, trials)[1] == []
    assert explore(fc(space), lambda settings: 4, trials)[1] == [[((16,), False)]]


def test_a_budget_holds_after_screening():
    trials, _ = explore(fc({"model.backbone": ["cnn3"]}), table_3)
    explore(fc({"model.backbone": ["cnn3"]}, trials=5), lambda settings: 50, trials)
    assert len(heads(trials)) == 5


def test_a_kept_head_that_diverges_gives_way_to_the_next():
    answers = iter([30, 20, 10, 40, 30, Outcome(state="diverged"), 5])
    trials, _ = explore(fc(max_width=32, max_depth=1), lambda settings: next(answers))
    assert (heads(trials), list(heads(trials, "diverged"))) == ({(): 30, (10,): 5}, [(16,)])
