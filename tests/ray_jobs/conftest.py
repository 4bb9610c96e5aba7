import subprocess
import sys
import zipfile
from functools import partial
from pathlib import Path

import psutil
import pytest

from tests.ray_jobs.process import ONE_CORE, Command


@pytest.fixture(autouse=True)
def no_command_outlives_its_test():
    """A failed test must not leave a sweep running under the others."""
    earlier = len(Command.started)
    yield
    running = [process for process in Command.started[earlier:] if process.poll() is None]
    for process in running:
        process.terminate()
    psutil.wait_procs(running, timeout=60)


@pytest.fixture
def hdsweep(tmp_path, forks):
    """Starts a `Command` in the test's folder, on one core and through the fork server."""
    return partial(Command, tmp_path, **forks, **ONE_CORE)


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """A folder in which the project's wheel is unpacked."""
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(build, cwd=Path(__file__).parents[2], check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


@pytest.fixture(scope="session")
def quickstart(tmp_path_factory, wheel):
    """`hdsweep run quickstart`, finished. It runs from the wheel, and without the fork server."""
    folder = tmp_path_factory.mktemp("quickstart")
    command = Command(folder, "run", "quickstart", path=[wheel], **ONE_CORE).watched(sockets=True)
    assert command.wait() == 0, command.err
    return command
