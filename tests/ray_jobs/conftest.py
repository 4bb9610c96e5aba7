import subprocess
import sys
import zipfile
from pathlib import Path

import psutil
import pytest

from tests.ray_jobs.process import Command


@pytest.fixture(autouse=True)
def no_command_outlives_its_test():
    """A failed test must not leave a sweep running under the others."""
    earlier = len(Command.started)
    yield
    running = [process for process in Command.started[earlier:] if process.poll() is None]
    for process in running:
        process.terminate()
    psutil.wait_procs(running, timeout=60)


@pytest.fixture(scope="session")
def quickstart(tmp_path_factory):
    """`hdsweep run quickstart`, finished. It runs from a wheel, outside the checkout."""
    folder = tmp_path_factory.mktemp("quickstart")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(build, cwd=Path(__file__).parents[2], check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    command = Command(folder, "run", "quickstart", path=[folder / "site"])
    assert command.wait() == 0, command.err
    return command
