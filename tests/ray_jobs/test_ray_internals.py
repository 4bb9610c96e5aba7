"""Ray's private names: each exists in the installed Ray, and only `ray_internals.py` uses any."""

import ast
import inspect
import re
import tomllib
from functools import cache
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from ray_jobs import ray_internals
from tests.servers import ROOT

RAY = Path(find_spec("ray").origin).parent
INTERNALS = Path(ray_internals.__file__)
PRIVATE = re.compile(
    r"""\bray(\.\w+)*(\._|\.(v2|core|experimental)\b)|\bfrom\ ray\S*\ import\ (.*\ )?_
    |__internal_|__ray_|_create_default_callbacks|py_modules_files|\bRAY_(?!ADDRESS\b)[A-Za-z]""",
    re.VERBOSE,
)
READERS = {
    "RAY_USAGE_STATS_ENABLED": "_common/usage/usage_constants.py",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "_private/ray_constants.py",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "train/v2/_internal/constants.py",
    "RAY_worker_niceness": "core/src/ray/raylet/raylet",
    ray_internals.AUTO_CONNECT_VARIABLE: "_private/auto_init_hook.py",
    ray_internals.HEALTH_CHECK_VARIABLE: "train/v2/_internal/constants.py",
    ray_internals.JOB_CONFIG_VARIABLE: "_private/runtime_env/constants.py",
    ray_internals.WORKING_DIR_VARIABLE: "_private/ray_constants.py",
    ray_internals.PY_MODULES_FOLDER: "_private/runtime_env/py_modules.py",
}
"""For each variable or folder name, the file of Ray's that defines it."""


@cache
def imported():
    """Return what each of the module's imports from Ray gives, by name."""
    nodes = [node for node in ast.walk(ast.parse(INTERNALS.read_text())) if isinstance(node, ast.ImportFrom)]
    return {
        alias.name: getattr(__import__(node.module, fromlist=[alias.name]), alias.name)
        for node in nodes
        if node.module.startswith("ray.")
        for alias in node.names
    }


def test_no_other_module_uses_a_private_name():
    files = [path for top in ("hdcnn_core", "sweeps", "ray_jobs") for path in (ROOT / top).rglob("*.py")]
    users = [path.name for path in files if PRIVATE.search(path.read_text("utf-8"))]
    assert users == [INTERNALS.name]


def test_ray_has_an_upper_bound_that_admits_no_later_minor_release():
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    [allowed] = [needed.specifier for needed in map(Requirement, dependencies) if needed.name == "ray"]
    major, minor, *_ = version("ray").split(".")
    assert version("ray") in allowed
    assert f"{major}.{int(minor) + 1}" not in allowed


def test_ray_reads_each_variable():
    assert set(re.findall(r'"(RAY_\w+)"', INTERNALS.read_text())) <= READERS.keys()
    for name, file in READERS.items():
        wanted = "worker_niceness" if name == "RAY_worker_niceness" else f'"{name}"'  # C++ adds the prefix
        assert wanted.encode() in (RAY / file).read_bytes(), name


@pytest.mark.slow
def test_each_private_name_exists():
    names = imported()
    assert isinstance(names["ray_constants"].ENABLE_RAY_CLUSTER, bool)
    assert "ConsolePopen(" in inspect.getsource(names["services"].start_ray_process)
    assert inspect.getsource(names["Node"]).count("services.start_api_server(") == 1
    assert "services.start_api_server(" in inspect.getsource(names["Node"].start_api_server)
    assert import_module("ray._common.constants").HEAD_NODE_RESOURCE_NAME == ray_internals.HEAD_NODE
    defaults = inspect.getsource(names["DataParallelTrainer"]._create_default_callbacks)
    assert all(f"{name}(" in defaults for name in ray_internals.UNUSED_CALLBACKS)

    status = names["autoscaler_pb2"].GetClusterStatusReply()
    cluster, autoscaler = status.cluster_resource_state, status.autoscaling_state
    assert cluster.node_states.add().instance_id == cluster.pending_gang_resource_requests.add().details == ""
    assert cluster.cluster_resource_state_version == autoscaler.last_seen_cluster_resource_state_version == 0
    assert autoscaler.infeasible_gang_resource_requests.add().details == ""

    assert ray_internals.cpu_count() >= 1
    assert isinstance(ray_internals.visible_gpus()[0], list)
    assert ray_internals.unpacked_folder_name("gcs://_ray_pkg_12ab.zip") == "_ray_pkg_12ab"


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["ray._private.node.Node.start_api_server", "ray._private.ray_constants.ENABLE_RAY_CLUSTER"]
)
def test_a_local_start_fails_if_a_name_that_keeps_it_on_loopback_is_gone(monkeypatch, name):
    monkeypatch.delattr(name)
    with pytest.raises(AttributeError), ray_internals.loopback_only_start(process_group=0):
        pass
