"""Runs one stage in this process and stores what came of it."""

import logging
import time

import safetensors.torch

from hdcnn_core.errors import DivergedError, InfeasibleError
from hdcnn_core.training import Progress
from sweeps.stages.builders import BUILDERS
from sweeps.stages.workbench import Inputs, Workbench
from sweeps.store import Artifact, Request

logger = logging.getLogger(__name__)


def execute(request: Request, bench: Workbench, progress: Progress = lambda done, total: None) -> Artifact:
    """Diverging and being infeasible are results, and are stored. A failure is not, so it is tried again."""
    try:
        return bench.store.publish(*_build(request, bench, progress))
    except Exception as error:
        logger.exception("stage %s failed", request.key)
        return request.artifact(state="failed", cause=f"{type(error).__name__}: {error}")


def _build(request: Request, bench: Workbench, progress: Progress) -> tuple[Artifact, bytes]:
    artifact, content = request.artifact(), b""

    def counted(done: int, total: int) -> None:
        artifact.images = done
        progress(done, total)

    started = time.perf_counter()
    try:
        built = BUILDERS[type(request.spec)](request.spec, Inputs(bench, request.inputs, counted))
    except (DivergedError, InfeasibleError) as error:
        artifact.state = "diverged" if isinstance(error, DivergedError) else "infeasible"
        artifact.cause = str(error)
    else:
        artifact.result, artifact.curves = built.result, built.curves
        if built.tensors:
            content = safetensors.torch.save(
                {name: t.cpu().contiguous() for name, t in built.tensors.items()}
            )
    artifact.seconds = time.perf_counter() - started
    return artifact, content
