"""A warm worker, which builds stage after stage with the others of its group."""

import gc
import time
from dataclasses import replace
from functools import partial

import ray
import torch

from hdcnn_core.device import Compute
from hdcnn_core.training.loop import Progress
from ray_jobs.cluster.preflight import node_name
from ray_jobs.execution import rendezvous
from ray_jobs.execution.group import Group
from sweeps.engine.context import WorkerCache
from sweeps.engine.execute import execute
from sweeps.engine.store import Artifact, Request
from sweeps.run.progress import Running

REPORT_SECONDS = 1.0


class _Unwanted(BaseException):
    """The run is over. Not an `Exception`, which would count as a failure of the stage."""


def serve(group: Group) -> None:
    gc.freeze()  # or each search for cycles would walk all that was imported
    torch.set_num_threads(max(1, group.shape.cpus))
    try:
        group.probe.check()
        if group.shape.gpus:
            _prove_gpu(group)
        process_group = rendezvous.join()
        bench = WorkerCache(group.store, replace(Compute.best(), process_group=process_group))
        while request := process_group.run_on_main(partial(group.ask, "take")):
            # A group that died, or another sweep, may have stored it since it was asked for.
            artifact = process_group.run_on_main(partial(group.store.find, request.key)) or _build(
                group, request, bench
            )
            process_group.run_on_main(partial(group.ask, "finish", artifact))
    except _Unwanted:
        return
    except Exception as error:
        group.ask("blame", str(error))
        raise


def _prove_gpu(group: Group) -> None:
    """Raise if this worker's GPU runs no kernel, and have the coordinator stop using this node's GPUs."""
    if fault := group.probe.gpu_fault():
        node = ray.get_runtime_context().get_node_id()
        cause = f"the GPU of {node_name(ray.util.get_node_ip_address(), node)} was refused: {fault}"
        group.ask("refuse", node, cause)
        raise RuntimeError(cause)


def _build(group: Group, request: Request, bench: WorkerCache) -> Artifact:
    def judge(errors: list[float], epochs: int) -> bool:
        return not request.search_id or group.ask("judge", errors, epochs)

    process_group = bench.compute.process_group
    artifact = execute(
        request, bench, _reporter(group, request.key) if process_group.is_main else lambda *_: None, judge
    )
    if artifact.state == "failed" and process_group.size > 1:  # the others may be waiting for this one
        raise RuntimeError(artifact.cause)
    if bench.compute.device.type == "cuda":
        torch.cuda.synchronize()  # raises after a lasting CUDA fault
        torch.cuda.empty_cache()  # other groups may share this GPU
    return artifact


def _reporter(group: Group, key: str) -> Progress:
    started = reported = 0.0
    before = 0

    def report(done: int, total: int) -> None:
        nonlocal started, reported, before
        now = time.monotonic()
        if not started:  # loading and the first batch say nothing about the pace
            started, reported, before = now, now, done  # a resumed stage does not start at zero
        elif now - reported >= REPORT_SECONDS:
            reported = now
            if not group.ask("report", Running(key, done - before, total - before, now - started)):
                raise _Unwanted

    return report
