"""The two Dockerfiles' pip lines, run dry and offline against the packages installed here."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.servers import ROOT

pytestmark = pytest.mark.slow

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
CLUSTER, SERVER = ROOT / "ray_jobs" / "Dockerfile", ROOT / "mlflow" / "Dockerfile"


def instructions(dockerfile, kind):
    return re.findall(rf"^{kind} (.*)$", dockerfile.read_text().replace("\\\n", ""), re.MULTILINE)


def arguments(dockerfile):
    return dict(argument.split("=") for argument in instructions(dockerfile, "ARG"))


def context(top, copy):
    """What the folder's .dockerignore lets through."""
    rules = [line for line in (top / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    assert rules[0] == "*"
    for name in (rule[1:] for rule in rules if rule.startswith("!")):
        (shutil.copytree if (top / name).is_dir() else shutil.copy)(top / name, copy / name)
    return copy


def pip_lines(dockerfile, folder, **build_arguments):
    """For each, what pip says that it would have, by name."""
    environment = build_arguments | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.defpath]),
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_DRY_RUN": "1",
        "PIP_NO_INDEX": "1",
        "PIP_NO_BUILD_ISOLATION": "0",  # which is how pip spells "no isolation"
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_REPORT": str(folder / "report.json"),
    }
    for line in (line for line in instructions(dockerfile, "RUN") if "pip install" in line):
        done = subprocess.run(line, shell=True, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        new = [
            entry["metadata"]["name"] for entry in json.loads((folder / "report.json").read_text())["install"]
        ]
        yield {*new, *re.findall(r"already satisfied: ([\w.-]+)", done.stdout)}


def by_name(requirements):
    return {requirement.name: requirement for requirement in map(Requirement, requirements)}


def test_the_cluster_image_installs_the_dependencies_and_then_the_package(tmp_path):
    needed = by_name(PROJECT["dependencies"])
    assert arguments(CLUSTER)["RAY_VERSION"] in needed["ray"].specifier
    dependencies, package = pip_lines(CLUSTER, context(ROOT, tmp_path), RAY_VERSION=version("ray"))
    assert dependencies >= {*needed, "boto3"}
    assert package == {PROJECT["name"]}


def test_the_server_image_installs_the_server_extra_and_is_sent_no_settings(tmp_path):
    needed = by_name(PROJECT["optional-dependencies"]["server"])
    assert arguments(SERVER)["MLFLOW_VERSION"] in needed["mlflow"].specifier
    (copy,) = instructions(SERVER, "COPY")
    assert sorted(path.name for path in context(SERVER.parent, tmp_path).iterdir()) == copy.split()[1:-1]
    (found,) = pip_lines(SERVER, tmp_path, MLFLOW_VERSION=version("mlflow"))
    assert found >= {*needed, "Flask-WTF"}
