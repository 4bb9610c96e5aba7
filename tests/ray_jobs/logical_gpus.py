"""Lets workers pass the check of a GPU that exists only in Ray's count, so that placement can be tested.

`python -m tests.ray_jobs.logical_gpus` is `hdsweep` with that change. The workers compute on the CPU.
"""

import os
import sys
from pathlib import Path

import ray

from ray_jobs.cli import main
from ray_jobs.cluster.preflight import NodeCheck
from ray_jobs.execution import driver
from tests.ray_jobs.process import eventually

PROGRAM = ("-m", "tests.ray_jobs.logical_gpus")


class TrustingNodeCheck(NodeCheck):
    def gpu_fault(self):
        """Run the real check only on a node with TRY_THE_GPU set, which names a file to create afterwards.

        A node with AFTER_THE_TRY set waits for that file, so that it cannot finish all the work first.
        For the same reason, one with AFTER_NODES set waits until the cluster has that many nodes.
        """
        if tried := os.environ.get("TRY_THE_GPU"):
            fault = super().gpu_fault()
            Path(tried).touch()
            return fault
        if tried := os.environ.get("AFTER_THE_TRY"):
            assert eventually(Path(tried).exists, 200)
        if nodes := os.environ.get("AFTER_NODES"):
            assert eventually(lambda: len(ray.nodes()) >= int(nodes), 200)
        return None


if __name__ == "__main__":
    driver.NodeCheck = TrustingNodeCheck
    sys.exit(main())
