"""Early stopping of flat nets and HD-CNNs, with real stages."""

import pytest

from ray_jobs.cli.summary import print_results
from sweeps.engine.home import Home
from sweeps.search.halving import rivals
from tests.sweeps.inline import SMALL, manifests, open_run, run_inline, small, states

pytestmark = pytest.mark.slow

GOOD, BAD = 0.016, 1e-7


def sweep(rates, space=(), **fields):
    return small(space={"base.lr": rates, **dict(space)}, search={"early_stopping": {"grace": 0.5}}, **fields)


@pytest.mark.parametrize("hierarchy", [None, {"K": 2}], ids=["flat", "hd-cnn"])
def test_the_report_and_the_summary_show_a_pruned_trial_and_no_fc_verdict(tmp_path, capsys, hierarchy):
    fields = {"hierarchy": hierarchy, "controls": ["base"]}
    run_inline(sweep([GOOD], **fields), tmp_path)
    results = run_inline(both := sweep([GOOD, BAD], **fields), tmp_path, reported=True)
    assert (states(results), results.ranking) == ({"complete": 1, "pruned": 1}, [0])
    print_results(results, both, Home.open(tmp_path))
    summary, page = capsys.readouterr().out, (results.folder / "report.html").read_text()
    assert ("1 pruned" in summary, "Recommended" in summary, "Conclusion" in summary) == (True, True, False)
    assert ("pruned" in page, "FC paper" in page, results.problems) == (True, False, [])


def test_trials_that_share_a_base_net_all_complete(tmp_path):
    results = run_inline(sweep([GOOD], {"gating.beta": [1, 2, 4, None]}), tmp_path)
    assert (states(results), results.stages["base"].built) == ({"complete": 4}, 1)


def test_a_stopped_base_net_is_started_once_for_all_trials_that_share_it(tmp_path):
    space = {"gating.beta": [1, 2, None]}
    run_inline(sweep([GOOD], space), tmp_path)
    results = run_inline(sweep([GOOD, BAD], space), tmp_path)
    assert (states(results), results.stages["base"].stopped) == ({"complete": 3, "pruned": 3}, 1)


@pytest.mark.parametrize(
    "fields", [{"ensemble": 3}, {"base": SMALL["base"] | {"held_out": True}}], ids=["ensemble", "held_out"]
)
def test_a_trial_with_several_nets_is_judged_by_its_first_also_after_a_resume(tmp_path, fields):
    assert states(run_inline(sweep([GOOD], **fields), tmp_path)) == {"complete": 1}
    nets, run = manifests(tmp_path, "base"), open_run(sweep([GOOD], **fields), tmp_path)
    [first] = (net for net in nets if (net.spec["seed"], net.spec["held_out"]) == (0, False))
    [trial], bar = run.records.trials.values(), first.curves["val_error"][1]
    search_id = rivals(trial.search, trial.settings)
    assert [run.halving.passes(search_id, "new", [0, bar + gap], 3) for gap in (0, 0.01)] == [True, False]
    run.close(0)

    results = run_inline(sweep([GOOD, BAD], **fields), tmp_path)
    assert (states(results), results.stages["base"].stopped) == ({"complete": 1, "pruned": 1}, 1)
    assert len(manifests(tmp_path, "base")) == len(nets)


def test_a_flat_net_does_not_stop_an_hd_cnn(tmp_path):
    run_inline(sweep([GOOD], {"hierarchy": [None]}), tmp_path)
    # The flat net with the good rate leads, and no HD-CNN has one yet.
    run = open_run(sweep([GOOD], {"hierarchy": [None, {"K": 2}]}), tmp_path)
    [flat] = run.records.trials.values()
    search_ids = rivals(flat.search, flat.settings), run.propose().job.search_id
    assert [run.halving.passes(search_id, "new", [99, 99], 3) for search_id in search_ids] == [False, True]
    run.close(0)
