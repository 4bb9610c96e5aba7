"""Early stopping of flat nets and HD-CNNs, with real stages."""

import pytest

from ray_jobs.cli.summary import print_results
from sweeps.engine.home import Home
from tests.sweeps.inline import run_inline, small, states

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
