"""The loop of a Ray Train worker, which builds one stage after another with the rest of its group."""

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
from ray_jobs.execution.group import WorkerGroup
from sweeps.engine.context import WorkerCache
from sweeps.engine.execute import execute
from sweeps.engine.store import Artifact, Request
from sweeps.run.progress import Running

REPORT_SECONDS = 1.0


class _RunEnded(BaseException):
    """The run is over. Not an `Exception`, which would count as a failure of the stage."""


def serve(group: WorkerGroup) -> None:
    gc.freeze()  # so that garbage collection skips the imported modules
    torch.set_num_threads(max(1, group.spec.cpus))
    try:
        group.node_check.run()
        if group.spec.gpus:
            _check_gpu(group)
        process_group = rendezvous.join()
        cache = WorkerCache(group.store, replace(Compute.best(), process_group=process_group))
        while request := process_group.run_on_main(partial(group.call, "next_request")):
            # A group that died, or another sweep, may have stored it since it was asked for.
            stored = process_group.run_on_main(partial(group.store.find, request.key))
            artifact = stored or _build(group, request, cache)
            process_group.run_on_main(partial(group.call, "finish", artifact))
    except _RunEnded:
        return
    except Exception as error:
        group.call("report_error", str(error))
        raise


def _check_gpu(group: WorkerGroup) -> None:
    """Raise if this worker's GPU runs no kernel, and have the coordinator stop using this node's GPUs."""
    if fault := group.node_check.gpu_fault():
        node = ray.get_runtime_context().get_node_id()
        cause = f"the GPU of {node_name(ray.util.get_node_ip_address(), node)} was refused: {fault}"
        group.call("report_gpu_fault", node, cause)
        raise RuntimeError(cause)


def _build(group: WorkerGroup, request: Request, cache: WorkerCache) -> Artifact:
    def should_continue(errors: list[float], epochs: int) -> bool:
        return not request.search_id or group.call("should_continue", errors, epochs)

    process_group = cache.compute.process_group
    progress = _reporter(group, request.key) if process_group.is_main else lambda *_: None
    artifact = execute(request, cache, progress, should_continue)
    if artifact.state == "failed" and process_group.size > 1:  # the others may be waiting for this one
        raise RuntimeError(artifact.cause)
    if cache.compute.device.type == "cuda":
        torch.cuda.synchronize()  # raises after a lasting CUDA fault
        torch.cuda.empty_cache()  # other groups may share this GPU
    return artifact


def _reporter(group: WorkerGroup, key: str) -> Progress:
    started = reported = 0.0
    before = 0

    def report(done: int, total: int) -> None:
        nonlocal started, reported, before
        now = time.monotonic()
        if not started:  # loading and the first batch say nothing about the pace
            started, reported, before = now, now, done  # a resumed stage does not start at zero
        elif now - reported >= REPORT_SECONDS:
            reported = now
            if not group.call("report_progress", Running(key, done - before, total - before, now - started)):
                raise _RunEnded

    return report
