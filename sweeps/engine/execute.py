"""Builds one stage in this process, and stores its result."""

import json
import logging
import math
from dataclasses import replace
from typing import Any

from hdcnn_core.distributed import ProcessGroup
from hdcnn_core.errors import DivergedError, InfeasibleError
from hdcnn_core.training.loop import Progress
from hdcnn_core.user_code import import_unchanged
from sweeps.engine.checkpoints import Checkpoints
from sweeps.engine.context import ShouldContinue, StageContext, WorkerCache, as_file
from sweeps.engine.shards import ShardWriter
from sweeps.engine.stage import StageOutput
from sweeps.engine.store import Artifact, Request

logger = logging.getLogger(__name__)


def execute(
    request: Request,
    cache: WorkerCache,
    progress: Progress = lambda done, total: None,
    should_continue: ShouldContinue = lambda errors, epochs: True,
) -> Artifact:
    """Build a stage and return its manifest.

    A diverged or infeasible stage is stored like any other. One that failed or was stopped early is not.
    Every rank of a process group calls this, but only rank 0 stores anything or gets the real manifest.
    """
    is_main, on_all = cache.compute.process_group.is_main, request.stage.runs_on == "all"
    compute = cache.compute if on_all else replace(cache.compute, process_group=ProcessGroup())
    if not (is_main or on_all):
        return request.artifact()
    try:
        for import_path, digest in request.code.items():
            import_unchanged(import_path, digest, "your code")
        checkpoints, shards = Checkpoints(cache.store.checkpoints, request.key), ShardWriter(cache.store)
        context = StageContext(cache, compute, request.inputs, progress, should_continue, checkpoints, shards)
        artifact, output = _build(request, context)
        if not is_main:
            return artifact
        if artifact.state != "pruned":
            parts = ((name, as_file(tensors)) for name, tensors in output.parts.items())
            artifact = cache.store.publish(artifact, as_file(output.tensors), parts)
        checkpoints.discard()
        return artifact
    except Exception as error:
        logger.exception("stage %s failed", request.key)
        return request.artifact(state="failed", cause=f"{type(error).__name__}: {error}")


def _build(request: Request, context: StageContext) -> tuple[Artifact, StageOutput]:
    artifact, output = request.artifact(hardware=context.compute.describe()), StageOutput()

    def count_images(done: float, total: float) -> None:
        artifact.images = int(done)
        context.progress(int(done), math.ceil(total))

    try:
        output = request.stage.build(replace(context, progress=count_images))
        if not isinstance(output, StageOutput):
            raise TypeError(f"build returned {type(output).__name__}; return a StageOutput")
        stored = request.artifact(result=_as_stored(output.result), curves=_as_stored(output.curves))
        artifact.result, artifact.curves = stored.result, stored.curves  # now known to be readable
    except (DivergedError, InfeasibleError) as error:
        artifact.state = "diverged" if isinstance(error, DivergedError) else "infeasible"
        artifact.cause, output = str(error), StageOutput()
    if output.stopped:
        artifact.state, artifact.cause = "pruned", output.stopped
    artifact.parts = context.shards.parts()
    artifact.seconds = context.checkpoints.seconds
    return artifact, output


def _as_stored(values: dict[str, Any]) -> Any:
    """Return the values as they will be read back, so that a resumed trial sees the same as the first."""
    try:
        return json.loads(json.dumps(values, allow_nan=False, default=lambda array: array.tolist()))
    except ValueError:
        raise DivergedError("a result is NaN or infinite") from None
