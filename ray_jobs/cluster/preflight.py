"""What must hold of a cluster before the first trial, so that a mistake costs seconds and not a night."""

import importlib.util
import uuid
from dataclasses import dataclass
from typing import Self

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from hdcnn_core.backbones import is_users_own
from hdcnn_core.errors import InputError
from hdcnn_core.user_code import source_digest
from ray_jobs.cluster.autoscaling import can_be_had
from ray_jobs.cluster.capacity import Capacity, Shape, Shapes
from ray_jobs.cluster.job_folder import enter_job_folder
from sweeps.config.sweep import Sweep
from sweeps.engine.files import Folder
from sweeps.sources.user_code import function_code, study_code

NODE_SECONDS = 120
"""A node may first have to fetch the job's files."""


@dataclass(frozen=True)
class Probe:
    """Prepared data and pretrained weights reach a node through the home, so it needs only that and code."""

    scratch: Folder
    token: str
    code: dict[str, str]
    """The digest of the source of the user's own backbones, study and functions."""

    @classmethod
    def laid(cls, sweep: Sweep, scratch: Folder) -> Self:
        scratch.write(token := uuid.uuid4().hex, b"")
        backbones = {name: source_digest(name) for name, _ in sweep.backbones() if is_users_own(name)}
        return cls(scratch, token, backbones | study_code(sweep) | function_code(sweep))

    def check(self) -> None:
        """Raises on a node that could not build a stage."""
        enter_job_folder()
        if self.scratch.size(self.token) is None:
            raise OSError(f"it does not see {self.scratch}; give a --home on a shared disk or on S3")
        self.scratch.write(uuid.uuid4().hex, b"")
        if not importlib.util.find_spec("torch"):
            raise OSError("it has no torch; install this package on every node")
        for name, digest in self.code.items():
            if source_digest(name) != digest:
                raise OSError(f"its source of {name} is not the driver's; submit the job with --working-dir")

    def gpu_fault(self) -> str | None:
        """In a Train worker, return why the GPU that Ray gave it cannot be used, or None if it can."""
        from ray.train.torch import get_device

        from hdcnn_core.device import gpu_fault

        return gpu_fault(get_device().index or 0)


def check_nodes(probe: Probe) -> None:
    """Those that join later are checked as their workers start."""
    check = ray.remote(num_cpus=0, max_retries=0)(_fault)
    asked = {
        check.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)).remote(
            probe
        ): node
        for node in ray.nodes()
        if node["Alive"]
    }
    answered, _ = ray.wait(list(asked), num_returns=len(asked), timeout=NODE_SECONDS)
    alive, faults = {node["NodeID"] for node in ray.nodes() if node["Alive"]}, []
    for answer, node in asked.items():
        try:
            fault = ray.get(answer) if answer in answered else f"it gave no answer in {NODE_SECONDS} s"
        except ray.exceptions.RayError as error:
            fault = str(error).strip().rpartition("\n")[2]
        if fault and node["NodeID"] in alive:
            faults.append(f"{node_name(node['NodeManagerAddress'], node['NodeID'])} cannot work: {fault}")
    if faults:
        raise InputError("\n".join(faults))


def node_name(address: str, node_id: str) -> str:
    return f"node {address} ({node_id[:8]})"


def _fault(probe: Probe) -> str:
    try:
        probe.check()
    except (OSError, InputError) as error:
        return str(error)
    return ""


def settled_shapes(sweep: Sweep, capacity: Capacity, elastic: bool) -> Shapes:
    """They stay as they are for the run, since a result on a CPU depends on its threads."""
    asked = sweep.resources
    on_gpus = capacity.total("GPU") > 0
    if elastic and not on_gpus and any(workers.gpus is None for workers in asked.values()):
        answer = can_be_had(Shape(gpus=1))
        on_gpus = not capacity.total("CPU") if answer is None else answer
    shapes = {stage: capacity.shape(workers, on_gpus) for stage, workers in asked.items()}
    for shape, stage in {shape: stage for stage, shape in shapes.items()}.items():
        if not capacity.count(shape) and not (elastic and can_be_had(shape) is not False):
            raise InputError(
                f"resources.{stage}: there is no room for {shape} on {len(capacity.nodes)} node(s) with "
                f"{capacity.total('CPU'):g} CPU and {capacity.total('GPU'):g} GPU"
                f"{', nor can the autoscaler add it' * elastic}; ask for less, or set resources=null"
            )
    return Shapes(shapes)
