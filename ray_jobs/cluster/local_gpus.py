"""Finds the GPUs of this machine that torch can use. Ray also counts those that it cannot."""

import functools
import json
import subprocess
from dataclasses import dataclass, field

from ray_jobs.ray_internals import visible_gpus
from sweeps.child_python import python_command, python_environment
from sweeps.formats import last_line

CHECK_SECONDS = 120
CHECK = "import json, hdcnn_core.device as d; print(json.dumps([*map(d.gpu_fault, range({count}))]))"


@dataclass(frozen=True)
class LocalGpus:
    usable: int = 0
    unused: list[str] = field(default_factory=list)
    """For each unusable GPU, a line that says why."""
    environment: dict[str, str] = field(default_factory=dict)
    """Variables that hide the unusable GPUs from Ray, if others are usable."""

    def why_none(self) -> str:
        """Return the lines of `unused`, to go before an error message."""
        return "".join(f"{line}\n" for line in self.unused)


@functools.cache
def local_gpus() -> LocalGpus:
    """Try each GPU that Ray counts. Where it counts none, torch is not even imported."""
    ids, variable = visible_gpus()
    if not ids:
        return LocalGpus()
    faults = dict(zip(ids, _faults(len(ids)), strict=True))
    usable = [gpu for gpu, fault in faults.items() if not fault]
    unused = [f"GPU {gpu} is not used: {fault}" for gpu, fault in faults.items() if fault]
    hiding = {variable: ",".join(usable)} if variable and usable and unused else {}
    return LocalGpus(len(usable), unused, hiding)


def _faults(count: int) -> list[str | None]:
    """Try the GPUs in another process, since this one would hold memory on each until it ends."""
    command, environment = python_command(CHECK.format(count=count)), python_environment()
    try:
        done = subprocess.run(command, env=environment, capture_output=True, timeout=CHECK_SECONDS)
    except subprocess.TimeoutExpired:
        return [f"it ran no kernel in {CHECK_SECONDS} s"] * count
    if done.returncode:
        cause = last_line(done.stderr.decode(errors="replace"))
        return [f"torch crashed on trying it ({cause or f'exit code {done.returncode}'})"] * count
    faults: list[str | None] = json.loads(done.stdout.splitlines()[-1])
    return faults
