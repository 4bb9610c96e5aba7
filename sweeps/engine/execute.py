"""Runs one stage in this process and stores what came of it."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from hdcnn_core.distributed import ProcessGroup
from hdcnn_core.errors import DivergedError, InfeasibleError
from hdcnn_core.training.loop import Progress
from sweeps.engine.checkpoints import Checkpoints
from sweeps.engine.context import Judge, StageContext, StageOutput, WorkerCache, as_file
from sweeps.engine.shards import ShardWriter
from sweeps.engine.store import Artifact, Request
from sweeps.stages import learning, scoring, specs, timing

logger = logging.getLogger(__name__)

BUILDERS: dict[type[specs.Spec], Callable[[Any, StageContext], StageOutput]] = {
    specs.ZCASpec: learning.zca,
    specs.BaseSpec: learning.base,
    specs.DepthSpec: learning.depth,
    specs.FlopsSpec: scoring.flops,
    specs.ScreenSpec: learning.screen,
    specs.ConfusionSpec: learning.confusion,
    specs.HierarchySpec: learning.groups,
    specs.FineSpec: learning.fine,
    specs.FinetuneSpec: learning.finetune,
    specs.CompressSpec: learning.compress,
    specs.OutputsSpec: scoring.outputs,
    specs.ScoreSpec: scoring.score,
    specs.AverageSpec: scoring.average,
    specs.FinalSpec: scoring.final,
    specs.TimingSpec: timing.timing,
}
SHARED_OUT = (specs.TrainingSpec, specs.ConfusionSpec, specs.OutputsSpec, specs.FinalSpec)
"""A team's leader builds the others alone."""


def execute(
    request: Request,
    bench: WorkerCache,
    progress: Progress = lambda done, total: None,
    judge: Judge = lambda errors, epochs: True,
) -> Artifact:
    """Diverging and being infeasible are results, and are stored. A failure or an early stop is not.

    Every member of a team calls this. Only the leader stores anything, or gets the real artifact.
    """
    leads, together = bench.compute.process_group.is_main, isinstance(request.spec, SHARED_OUT)
    compute = bench.compute if together else replace(bench.compute, process_group=ProcessGroup())
    if not (leads or together):
        return request.artifact()
    try:
        checkpoints = Checkpoints(bench.store.checkpoints, request.key)
        inputs = StageContext(
            bench, compute, request.inputs, progress, judge, checkpoints, ShardWriter(bench.store)
        )
        artifact, built = _build(request, inputs)
        if not leads:
            return artifact
        if artifact.state != "pruned":
            parts = ((name, as_file(tensors)) for name, tensors in built.parts.items())
            artifact = bench.store.publish(artifact, as_file(built.tensors), parts)
        checkpoints.discard()
        return artifact
    except Exception as error:
        logger.exception("stage %s failed", request.key)
        return request.artifact(state="failed", cause=f"{type(error).__name__}: {error}")


def _build(request: Request, inputs: StageContext) -> tuple[Artifact, StageOutput]:
    artifact, built = request.artifact(hardware=inputs.compute.describe()), StageOutput()

    def counted(done: int, total: int) -> None:
        artifact.images = done
        inputs.progress(done, total)

    try:
        built = BUILDERS[type(request.spec)](request.spec, replace(inputs, progress=counted))
    except (DivergedError, InfeasibleError) as error:
        artifact.state = "diverged" if isinstance(error, DivergedError) else "infeasible"
        artifact.cause = str(error)
    if built.stopped:
        artifact.state, artifact.cause = "pruned", built.stopped
    artifact.result, artifact.curves = built.result, built.curves
    artifact.parts = inputs.shelf.parts()
    artifact.seconds = inputs.checkpoints.seconds
    return artifact, built
