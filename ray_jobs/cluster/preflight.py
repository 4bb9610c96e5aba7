"""Checks a cluster's nodes and resources before the first trial, so that mistakes show early."""

import importlib.util
import uuid
from dataclasses import dataclass
from typing import Self

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from hdcnn_core.backbones import is_users_own
from hdcnn_core.errors import InputError
from hdcnn_core.user_code import source_digest
from ray_jobs.cluster.autoscaling import autoscaler_can_provide
from ray_jobs.cluster.capacity import Capacity, GroupSpec, GroupSpecs
from ray_jobs.cluster.job_folder import enter_job_folder
from sweeps.config.sweep import Sweep
from sweeps.engine.files import Folder
from sweeps.formats import last_line
from sweeps.sources.user_code import function_code, study_code

NODE_SECONDS = 120
"""A node may first have to fetch the job's files."""


@dataclass(frozen=True)
class NodeCheck:
    """Checks that a node has the home, torch and the user's code. Data and weights come from the home."""

    scratch: Folder
    token: str
    """The name of a file in `scratch`, which every node must see."""
    code: dict[str, str]
    """The digest of the source of the user's own backbones, study and functions."""

    @classmethod
    def create(cls, sweep: Sweep, scratch: Folder) -> Self:
        scratch.write(token := uuid.uuid4().hex, b"")
        backbones = {name: source_digest(name) for name, _ in sweep.backbones() if is_users_own(name)}
        return cls(scratch, token, backbones | study_code(sweep) | function_code(sweep))

    def run(self) -> None:
        """Raise if this node could not build a stage."""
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


def check_nodes(node_check: NodeCheck) -> None:
    """Run the check on every live node. Nodes that join later are checked when their workers start."""
    check = ray.remote(num_cpus=0, max_retries=0)(_fault)
    asked = {}
    for node in ray.nodes():
        if node["Alive"]:
            on_node = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            asked[check.options(scheduling_strategy=on_node).remote(node_check)] = node
    answered, _ = ray.wait(list(asked), num_returns=len(asked), timeout=NODE_SECONDS)
    alive, faults = {node["NodeID"] for node in ray.nodes() if node["Alive"]}, []
    for answer, node in asked.items():
        try:
            fault = ray.get(answer) if answer in answered else f"it gave no answer in {NODE_SECONDS} s"
        except ray.exceptions.RayError as error:
            fault = last_line(error)
        if fault and node["NodeID"] in alive:
            faults.append(f"{node_name(node['NodeManagerAddress'], node['NodeID'])} cannot work: {fault}")
    if faults:
        raise InputError("\n".join(faults))


def node_name(address: str, node_id: str) -> str:
    return f"node {address} ({node_id[:8]})"


def _fault(node_check: NodeCheck) -> str:
    try:
        node_check.run()
    except (OSError, InputError) as error:
        return str(error)
    return ""


def resolve_specs(sweep: Sweep, capacity: Capacity, elastic: bool) -> GroupSpecs:
    """Return each stage's group spec, or raise `InputError` if one can never fit on the cluster.

    The specs are fixed for the run, since results on a CPU depend on the number of threads.
    """
    asked = sweep.resources
    on_gpus = capacity.total("GPU") > 0
    if elastic and not on_gpus and any(workers.gpus is None for workers in asked.values()):
        answer = autoscaler_can_provide(GroupSpec(gpus=1))
        on_gpus = not capacity.total("CPU") if answer is None else answer
    specs = {stage: capacity.resolve(workers, on_gpus) for stage, workers in asked.items()}
    for spec, stage in {spec: stage for stage, spec in specs.items()}.items():
        if not capacity.count(spec) and not (elastic and autoscaler_can_provide(spec) is not False):
            raise InputError(
                f"resources.{stage}: there is no room for {spec} on {len(capacity.nodes)} node(s) with "
                f"{capacity.total('CPU'):g} CPU and {capacity.total('GPU'):g} GPU"
                f"{', nor can the autoscaler add it' * elastic}; ask for less, or set resources=null"
            )
    return GroupSpecs(specs)
