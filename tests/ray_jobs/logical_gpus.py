"""Lets workers pass the trial of a GPU that exists only in Ray's count, so that placement can be tested.

`python -m tests.ray_jobs.logical_gpus` is `hdsweep` with that change. The workers compute on the CPU.
"""

import os
import sys

from ray_jobs.cli import main
from ray_jobs.cluster.preflight import Probe
from ray_jobs.execution import driver

PROGRAM = ("-m", "tests.ray_jobs.logical_gpus")


class TrustingProbe(Probe):
    def gpu_fault(self):
        """Run the real trial only on a node that has TRY_THE_GPU set."""
        return super().gpu_fault() if os.environ.get("TRY_THE_GPU") else None


if __name__ == "__main__":
    driver.Probe = TrustingProbe
    sys.exit(main())
