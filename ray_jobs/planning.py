"""Plans a sweep for the workers that a local Ray would have. No Ray is started."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hdcnn_core.errors import InputError
from ray_jobs.ray_internals import cpu_count
from sweeps.config.sweep import Sweep
from sweeps.config.sweep_file import SweepSource, load_sweep
from sweeps.engine.home import Home

if TYPE_CHECKING:
    from sweeps.plan import paces
    from sweeps.plan.planner import Plan


def plan(
    sweep: SweepSource,
    overrides: Sequence[str] = (),
    *,
    home: str | Path | None = None,
    workers: int | None = None,
) -> Plan:
    """Return what a sweep would build, and the time and disk that it would take, as `hdsweep plan` does.

    Args:
        sweep: A sweep file, the name of a built-in sweep, or a dict with a sweep file's content and a `name`.
        overrides: KEY=VALUE strings, as on the command line.
        home: The home's folder or s3:// URI. The default is $HDSWEEP_HOME, or ~/.hdsweep.
        workers: How many workers like this machine's there will be.
    """
    if workers is not None and workers < 1:
        raise InputError(f"--workers: {workers} is not allowed; give 1 or more")
    checked, opened = load_sweep(sweep, overrides), Home.open(home)
    from ray_jobs.cluster.local_gpus import local_gpus
    from sweeps.plan.planner import make_plan  # torch takes seconds, and a mistake need not wait for it

    made = make_plan(checked, opened, _local_workers(checked, workers))
    made.warnings.extend(local_gpus().unused)
    return made


def _local_workers(sweep: Sweep, count: int | None) -> paces.Workers:
    from ray_jobs.cluster.capacity import Capacity
    from ray_jobs.cluster.connection import WORKER_ENVIRONMENT
    from ray_jobs.cluster.local_gpus import local_gpus
    from sweeps.plan import paces

    cpus, gpus = cpu_count(), local_gpus().usable
    capacity = Capacity([{"CPU": cpus, "GPU": gpus}])
    spec = capacity.resolve(sweep.resources["default"], on_gpus=gpus > 0)
    if spec.gpus and not gpus:
        raise InputError(
            f"{local_gpus().why_none()}resources.default: this machine has no GPU to time; "
            "plan on one that has, or set resources=null"
        )
    # Groups that share a GPU are together no faster than one.
    groups = min(capacity.count(spec), gpus if spec.gpus else cpus)
    return paces.Workers(
        count or max(1, groups),
        max(1, min(spec.cpus, cpus)),
        "cuda" if spec.gpus else "cpu",
        WORKER_ENVIRONMENT,
    )
