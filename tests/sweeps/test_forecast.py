import pytest

from sweeps.engine.stage_client import Outcome
from sweeps.engine.store import Artifact
from sweeps.plan.time_left import Forecast, Running
from sweeps.results.records import Record, Trial
from tests.sweeps.inline import small

SWEEP = small(
    base={"epochs": 10}, fine={"epochs": 2}, space={"hierarchy.K": [2, 4], "gating.beta": [1, 2, 3]}
)
SPLITS = {"fit": 900, "held_out": 100, "validation": 0}
DATA = {SWEEP.settings({}).data: Artifact(key="data", spec={}, inputs={}, result={"splits": SPLITS})}


def test_shared_work_counts_once_and_the_pace_comes_from_what_has_run():
    forecast = Forecast(SWEEP, DATA, [], 6)
    assert forecast.seconds_left([], 1) is None
    # At 10 images a second: 8,000 more for the base net, and 2 × 2,000 at 0.7 of that cost for components.
    assert forecast.seconds_left([Running("base-1", 1000, 9000, 100)], 1) == pytest.approx(800 + 280, abs=1)

    for key, seconds, images in [("base-1", 900, 9000), ("fine-1", 400, 2000)]:
        forecast.stage_built(Artifact(key=key, spec={}, inputs={}, seconds=seconds, images=images))
    point = {"hierarchy.K": 2, "gating.beta": 1.0}
    outcome = Outcome(stages=["base-1", "fine-1"])
    record = Record(
        trial=0, settings=SWEEP.settings(point), data_digest="", started=0, finished=0, outcome=outcome
    )
    forecast.trial_finished(Trial(point=point, settings=record.settings, record=record))
    assert forecast.seconds_left([], 1) == pytest.approx(400, abs=1)
    assert forecast.seconds_left([], 2) == pytest.approx(200, abs=1)


def test_one_built_hierarchy_corrects_the_overlap_that_is_assumed_of_another():
    sweep = small(base={"epochs": 10}, hierarchy={"K": 9, "gamma": 5})

    def left(groups):
        forecast = Forecast(sweep, DATA, [], 1)
        result = {"disjoint": [[0], [1], [2]], "groups": groups}
        forecast.stage_built(Artifact(key="hierarchy-1", spec={"K": 3, "gamma": 5}, inputs={}, result=result))
        forecast.stage_built(Artifact(key="base-1", spec={}, inputs={}, seconds=900, images=9000))
        return forecast.seconds_left([], 1)

    assert left([[0, 1], [1, 2], [0, 2]]) == pytest.approx(2 * left([[0], [1], [2]]), abs=1)
