import os
import re
from pathlib import Path

import pytest
from hypothesis import settings

from ray_jobs.ray_internals import LOCAL_ENVIRONMENT
from sweeps.tracking.store import NO_OUTBOUND_CALLS
from tests.ray_jobs.fork_server import fork_server
from tests.ray_jobs.process import bare_environment
from tests.servers import seaweedfs

# Before any test imports MLflow. Ray is only ever started through the product's `start_local`.
os.environ.update(NO_OUTBOUND_CALLS)
for variable in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI", "HDSWEEP_HOME"):
    os.environ.pop(variable, None)

if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # each worker has one core

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

CANNOT_BE_INSTALLED = re.compile(r"\b(GPUs?|CUDA|VNNI|HDSWEEP_TEST_DATA)\b")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Under `--dist loadgroup`, keep a file's tests on one worker, so that its fixtures are built once."""
    sharing = {item.module for item in items if "quickstart" in item.fixturenames}
    for item in items if config.pluginmanager.hasplugin("xdist") else ():
        item.add_marker(
            pytest.mark.xdist_group("quickstart" if item.module in sharing else item.module.__name__)
        )


def pytest_sessionfinish(session):
    """With HDSWEEP_TEST_SKIP_NOTHING=1, a skip fails the run, unless it is for hardware or for real data."""
    if os.environ.get("HDSWEEP_TEST_SKIP_NOTHING") != "1" or hasattr(session.config, "workerinput"):
        return  # under xdist, the controller has every worker's reports
    terminal = session.config.pluginmanager.get_plugin("terminalreporter")
    for report in terminal.stats.get("skipped", []):
        if not CANNOT_BE_INSTALLED.search(report.longrepr[2]):
            terminal.write_line(f"HDSWEEP_TEST_SKIP_NOTHING: {report.nodeid} was skipped", red=True)
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("HDSWEEP_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no real data sets: HDSWEEP_TEST_DATA names their folder")
    return folder


@pytest.fixture(scope="session")
def forks(tmp_path_factory):
    """The variables with which a `Command` or a `cluster` starts its processes from `fork_server.py`."""
    from ray_jobs.cluster.connection import WORKER_ENVIRONMENT

    folder = tmp_path_factory.mktemp("forks")
    with fork_server(bare_environment(folder) | LOCAL_ENVIRONMENT | WORKER_ENVIRONMENT) as variables:
        yield variables


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """The variables that lead a client to an S3 server. Tests share it, so each takes a bucket of its own."""
    with seaweedfs(tmp_path_factory.mktemp("s3")) as variables:
        yield variables
