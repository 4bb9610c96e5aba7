"""`ray job submit` where the nodes share the head's machine and session folder."""

import numpy as np
import pytest
from PIL import Image

from tests.ray_jobs.nodes import cluster
from tests.ray_jobs.process import states
from tests.samples import write_files

pytestmark = pytest.mark.slow

NET = """
import time
from pathlib import Path
from torch import nn
import ray

def net(num_classes):
    if ray.get_runtime_context().get_actor_id():  # in a worker, wait until both nodes have one
        started = Path({started!r})
        (started / ray.get_runtime_context().get_node_id()).touch()
        while len(list(started.iterdir())) < 2:
            time.sleep(0.1)
    width = int(Path("width.txt").read_text())
    return nn.Sequential(nn.Conv2d(3, width, 8), nn.ReLU(), nn.Flatten(), nn.Linear(width, num_classes))
"""
SWEEP = """
model: {backbone: "mine:net"}
data: {source: photos}
hierarchy: null
base: {epochs: 1}
space: {base.lr: [0.01, 0.02]}
"""


def test_a_job_keeps_its_folder_when_a_node_is_checked_and_when_one_joins_later(tmp_path, forks):
    (started := tmp_path / "started").mkdir()
    files = {"mine.py": NET.format(started=str(started)), "width.txt": "4", "own.yaml": SWEEP}
    project = write_files(tmp_path / "project", files)
    for number, pixels in enumerate(
        np.random.default_rng(0).integers(256, size=(60, 8, 8, 3), dtype=np.uint8)
    ):
        (folder := project / "photos" / str(number % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{number}.png")
    with cluster(tmp_path, **forks) as nodes:
        nodes.add()
        submit = ("job", "submit", "--working-dir", ".", "--", "python", "-m", "ray_jobs", "run", "own.yaml")
        job = nodes.ray(*submit, cwd=project)
        job.until(lambda: any(started.iterdir()) or job.process.poll() is not None)
        nodes.add()  # its first task is a worker, while the other node's is in the job's folder
        assert job.wait() == 0, job.out + job.err
    assert states(tmp_path, "own") == {"complete": 2}
