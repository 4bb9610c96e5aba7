"""Ray's own autoscaler, whose nodes are processes on this machine, each with a logical GPU."""

import pytest

from tests.ray_jobs import logical_gpus
from tests.ray_jobs.nodes import ROOT, cluster
from tests.ray_jobs.process import states

pytestmark = pytest.mark.slow

NODE = {"resources": {"CPU": 1, "GPU": 1, "object_store_memory": 2**27}, "max_workers": 2}


@pytest.fixture(scope="module")
def nodes(tmp_path_factory, forks):
    with cluster(
        tmp_path_factory.mktemp("elastic"), {"gpu": NODE}, jobs=False, AFTER_NODES="3", **forks
    ) as nodes:
        yield nodes


def test_a_cluster_with_no_gpu_node_gets_one_and_then_more(nodes):
    overrides = ("space={base.lr: [0.01, 0.02]}", "hierarchy=null", "base.epochs=2", "data.per_class=40")
    command = nodes.hdsweep("run", "quickstart", *overrides, program=logical_gpus.PROGRAM, path=[ROOT])
    assert command.wait() == 0, command.err
    assert "resources.default: 1 worker with 1 GPU, once the cluster has grown" in command.err
    assert states(nodes.folder, "quickstart") == {"complete": 2}
    assert (
        sum("raylet/raylet" in "".join(p.cmdline()[:1]) for p in nodes.process.children(recursive=True)) == 3
    )


def test_what_the_autoscaler_could_never_add_is_refused(nodes):
    command = nodes.hdsweep("run", "quickstart", "resources.base={gpus: 1, cpus: 2}")
    assert command.wait() == 2, command.err
    assert "nor can the autoscaler add it" in command.err
