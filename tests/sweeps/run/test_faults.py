"""Faults that need no Ray: damaged files, an outage of the tracking server, and a spent budget."""

import shutil
import time
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdcnn_core.errors import InputError
from sweeps.engine.home import Home
from sweeps.tracking import queue as tracking_queue
from tests.ray_jobs.process import eventually
from tests.servers import postgres, team_server
from tests.sweeps.inline import InlineRunner, mlflow_runs, open_run, run_inline, searched, small, states

pytestmark = pytest.mark.slow

SPACE = {"gating.beta": [1, 4]}
LARGER = {"gating.beta": [1, 4], "pq": [None, {"s": 2, "k": 8}]}


def figures(results):
    return sorted(
        (str(row["pq"]), row["gating.beta"], row["val_error"], row["flops"]) for row in searched(results)
    )


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """A finished home, and what extending it gives."""
    folder = tmp_path_factory.mktemp("sound")
    run_inline(small(space=SPACE), folder / "home", tracked=True)
    shutil.copytree(folder / "home", folder / "extended")
    return folder / "home", figures(run_inline(small(space=LARGER), folder / "extended", tracked=True))


@settings(max_examples=14)
@given(st.randoms(use_true_random=False), st.sampled_from([0, 0.5, 0.99]))
def test_a_truncated_file_gives_an_error_that_names_it_or_the_right_results(
    tmp_path_factory, sound, random, part
):
    home = shutil.copytree(sound[0], tmp_path_factory.mktemp("damaged") / "home")
    kind = random.choice(
        ["store/files/*", "store/*/*.json", "sweeps/*/pins/*", "sweeps/*/trials/*", "sweeps/*/*.*"]
    )
    file = random.choice(sorted(home.glob(kind)))
    file.write_bytes((content := file.read_bytes())[: int(part * len(content))])
    try:
        results = run_inline(small(space=LARGER), home)
    except InputError as error:
        assert str(error).startswith(f"{file}: is damaged")  # noqa: PT017
        file.unlink()
        results = run_inline(small(space=LARGER), home)
    assert (figures(results), results.problems) == (sound[1], [])


def test_trials_go_on_while_the_tracking_server_is_down_and_its_runs_catch_up(
    tmp_path, monkeypatch, capfd, caplog
):
    monkeypatch.setattr(tracking_queue, "RETRY_SECONDS", 0)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    sweep, home = small(space=LARGER), Home.open(tmp_path / "home")
    with postgres() as database, team_server(tmp_path / "server", database, auth=True) as server:
        password = server.variables["MLFLOW_TRACKING_PASSWORD"]
        monkeypatch.setenv(
            "MLFLOW_TRACKING_URI", server.url.replace("://", f"://admin:{quote(password, '')}@")
        )
        run = open_run(sweep, home.path, tracked=True)
        runner = InlineRunner(run.store)
        while proposal := run.propose():
            run.complete(proposal, proposal.job.run(runner))
            if run.finished == 1:
                server.stop()
        server.start()

        def caught_up():
            run.progress([], 0, None)
            return mlflow_runs(home.path)[1][3:] if run._tracking._tracker else []

        assert eventually(caught_up, 60, pause=0.5)
        run.finalizer.run(runner, at_once=1)
        results = run.close(time.time())
        parents, children = mlflow_runs(home.path)
    assert results.problems == []
    assert "MLflow was not updated" in caplog.text
    assert quote(password, "") not in caplog.text + "".join(capfd.readouterr())
    assert [run.info.status for run in parents + children] == ["FINISHED"] * (1 + len(results.trials))
    assert {run.info.run_id for run in children} == {row["mlflow_run_id"] for row in results.trials}


def test_a_run_that_a_killed_driver_left_is_ended_even_if_the_settings_have_changed(tmp_path):
    open_run(small(), tmp_path, tracked=True)._tracking.run_ids()
    run_inline(small(seed=1), tmp_path, tracked=True)
    assert [run.info.status for run in mlflow_runs(tmp_path)[0]] == ["FINISHED", "KILLED"]


def test_a_spent_budget_starts_no_more_trials_and_the_next_run_goes_on(tmp_path):
    for trials in (1, 2):
        results = run_inline(small(space=LARGER, search={"budget": 1e-9}), tmp_path)
        assert (states(results), results.best["test_error"] is None) == ({"complete": trials}, False)
    assert states(run_inline(small(space=LARGER, search={"budget": "1h"}), tmp_path)) == {"complete": 4}


@pytest.mark.parametrize(
    ("written", "seconds"), [(90, 90), ("90", 90), ("1h30m", 5400), ("2 Days", 172_800), ("0.5 h", 1800)]
)
def test_a_budget_is_written_as_people_write_a_time(written, seconds):
    assert small(search={"budget": written}).search.budget == seconds


@pytest.mark.parametrize("written", ["1:30", "soon", "0m", True, "1h30"])
def test_a_budget_that_could_mean_two_things_is_refused(written):
    with pytest.raises(InputError, match=r"search\.budget"):
        small(search={"budget": written})
