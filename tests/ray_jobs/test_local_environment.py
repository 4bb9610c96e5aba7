"""The environment variables that a local Ray sets for its workers."""

import pytest

from tests.ray_jobs.process import Command

pytestmark = pytest.mark.slow


def test_workers_get_the_tuning_and_the_caller_is_left_with_only_its_own(tmp_path):
    code = """if True:
        import os, ray
        from ray_jobs.cluster import connection as cluster
        def tuning():
            return [os.environ.get(name) for name in ("GOMP_SPINCOUNT", "MALLOC_TRIM_THRESHOLD_")]
        with cluster.connected():
            print("worker:", ray.get(ray.remote(tuning).remote()))
        print("caller:", tuning())
    """
    command = Command(tmp_path, code, program=["-c"], GOMP_SPINCOUNT="7")
    assert command.wait() == 0, command.err
    assert f"worker: ['7', '{2**30}']\n" in command.out
    assert "caller: ['7', None]\n" in command.out
