"""Gives a job's folder to its tasks in a way that is safe for nodes that share a machine.

Each node unpacks a `working_dir` anew, and first deletes any copy that is there. Nodes on one machine share
that path, so one would delete the current folder and the code of the driver, or of another node's workers.
Ray unpacks a `py_modules` entry only once, so the tasks get the same upload as that.
"""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ray_jobs.ray_internals import (
    JOB_CONFIG_VARIABLE,
    PY_MODULES_FOLDER,
    WORKING_DIR_VARIABLE,
    unpacked_folder_name,
)

FOLDER_NAME = "HDSWEEP_JOB_FOLDER"


@contextmanager
def job_folder_as_module() -> Iterator[None]:
    """Make a `ray.init` in this block pass the job's `working_dir` on in `py_modules`."""
    given = os.environ.get(JOB_CONFIG_VARIABLE, "{}")
    config = json.loads(given)
    runtime = config.get("runtime_env") or {}
    uri = runtime.get("working_dir") or "local://"
    # Ray builds such a Python environment from files in the working_dir, before any of our code runs.
    builds_from_it = WORKING_DIR_VARIABLE in given or "py_executable" in runtime
    if uri.startswith("local://") or builds_from_it:
        yield
        return
    del runtime["working_dir"]
    runtime["py_modules"] = [*(runtime.get("py_modules") or ()), uri]
    runtime["env_vars"] = (runtime.get("env_vars") or {}) | {FOLDER_NAME: unpacked_folder_name(uri)}
    os.environ[JOB_CONFIG_VARIABLE] = json.dumps(config)
    try:
        yield
    finally:
        os.environ[JOB_CONFIG_VARIABLE] = given


def enter_job_folder() -> None:
    """In a task, change to this node's copy of the job's folder, as Ray does for a `working_dir`."""
    if name := os.environ.get(FOLDER_NAME):
        os.chdir(next(folder for folder in sys.path if Path(folder).parts[-2:] == (PY_MODULES_FOLDER, name)))
