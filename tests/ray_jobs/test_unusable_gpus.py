"""GPUs that Ray counts and torch cannot use, on this machine and on a cluster's nodes."""

import re

import pytest

from hdcnn_core.device import Compute, gpu_fault
from ray_jobs.cluster.capacity import Capacity
from ray_jobs.ray_internals import cpu_count
from sweeps.config.file_model import Workers
from tests.ray_jobs import logical_gpus
from tests.ray_jobs.nodes import ROOT, cluster
from tests.ray_jobs.process import Command, states
from tests.samples import write_files
from tests.sweeps.inline import manifests

pytestmark = pytest.mark.slow

FLAT = ("quickstart", "space={}", "hierarchy=null", "base.epochs=2", "data.per_class=40")
NO_CUDA = {"CUDA_VISIBLE_DEVICES": ""}
INTEL_DRIVER = {"dpctl.py": "class SyclContext:\n    device_count = 1\n    def __init__(self, kind): pass"}
"""With this library installed, Ray counts one Intel GPU."""


def test_a_local_run_uses_every_core_in_place_of_such_a_gpu_and_says_why(tmp_path, forks):
    path = [write_files(tmp_path / "site", INTEL_DRIVER)]
    run = Command(tmp_path, "run", *FLAT, path=path, **forks, **NO_CUDA)
    assert run.wait() == 0, run.err
    spec = Capacity([{"CPU": cpu_count()}]).resolve(Workers(), on_gpus=False)
    assert re.search(r"GPU 0 is not used: torch \S+ (cannot run on it|is built without CUDA)", run.err)
    assert f"resources.default: {spec}," in run.err
    [base] = manifests(tmp_path / "home", "base")
    assert f"CPU, {spec.cpus} threads" in base.hardware

    plan = Command(tmp_path, "plan", *FLAT, "seed=1", path=path, **forks, **NO_CUDA)
    assert plan.wait() == 0, plan.err
    assert "GPU 0 is not used" in plan.out
    assert f"CPU, {spec.cpus} threads" in plan.out


def test_torch_is_not_started_where_ray_counts_no_gpu(tmp_path):
    code = "import sys, ray_jobs.cluster.local_gpus as m\n"
    code += "print(m.local_gpus() == m.LocalGpus(), 'torch' in sys.modules)"
    broken = write_files(tmp_path / "site", {"torch.py": "raise ImportError"})
    command = Command(tmp_path, code, program=["-c"], path=[broken], **NO_CUDA)
    assert (command.wait(), command.out) == (0, "True False\n"), command.err


def test_only_the_gpus_that_work_are_given_to_ray(tmp_path):
    code = """if True:
        import ray
        from ray_jobs.cluster import connection as cluster
        from ray_jobs.cluster import local_gpus
        local_gpus._faults = lambda count: ["too old", None, None][:count]
        cluster.start_local(num_cpus=1)
        given = ray.get(ray.remote(num_gpus=2)(lambda: ray.get_gpu_ids()).remote())
        print(f"{ray.cluster_resources()['GPU']:g} GPUs:", *sorted(given))
        cluster.disconnect()
    """
    three = write_files(tmp_path / "site", {"dpctl.py": INTEL_DRIVER["dpctl.py"].replace("= 1", "= 3")})
    command = Command(tmp_path, code, program=["-c"], path=[three])
    assert command.wait() == 0, command.err
    assert "2 GPUs: 1 2\n" in command.out


def test_a_gpu_that_torch_lists_but_cannot_run_is_not_chosen(monkeypatch):
    """As with a card for which torch has no kernels."""
    if not gpu_fault(0):
        pytest.skip("this machine's GPU works")
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    assert Compute.best().device.type == "cpu"


def test_a_node_with_such_a_gpu_is_refused_and_the_others_do_the_work(tmp_path, forks):
    refusal = r"the GPU of node 127.0.0.1 \(\w+\) was refused: torch \S+ (cannot run|is built without)"
    tried = tmp_path / "tried"
    with cluster(tmp_path, jobs=False, **forks) as nodes:
        nodes.add(gpus=1, TRY_THE_GPU=str(tried), CUDA_VISIBLE_DEVICES="99")
        alone = nodes.hdsweep("run", *FLAT)
        assert alone.wait() == 1
        assert re.search(f"hdsweep: {refusal}", alone.err), alone.err
        assert manifests(tmp_path / "home", "base") == []

        nodes.add(gpus=1, AFTER_THE_TRY=str(tried))
        two_nets = (*FLAT, "space={base.lr: [0.01, 0.02]}")
        mixed = nodes.hdsweep("run", *two_nets, program=logical_gpus.PROGRAM, path=[ROOT])
        assert mixed.wait() == 1
        assert re.search(f"hdsweep: {refusal}", mixed.err), mixed.err
        assert states(tmp_path, "quickstart") == {"complete": 2}
