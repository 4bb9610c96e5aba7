"""One training step: eager, as a CUDA graph, or distributed."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from hdcnn_core.device import Compute
from hdcnn_core.training.mixup import Labels, MixedLabels

Loss = Callable[[Tensor, Labels], Tensor]
"""Maps a batch's pixels and labels to a scalar."""
Step = Callable[[Tensor, Labels], Tensor]
"""Updates the weights on a batch, and returns the loss from before the update."""

WARM_UP_STEPS = 3
"""Before a capture, cuDNN must have chosen its algorithms, and the optimisers have made their state."""


def eager_step(loss: Loss, optimizers: Sequence[torch.optim.Optimizer], compute: Compute) -> Step:
    def step(pixels: Tensor, labels: Labels) -> Tensor:
        with compute.autocast():
            value = loss(pixels, labels)
        value.backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        return compute.process_group.sum(value) / compute.process_group.size

    return step


class CudaGraphStep:
    """Captures a step as a CUDA graph, since a small net's kernels take longer to launch than to run.

    The graph replays the captured kernels, so the step must not branch in Python.
    """

    def __init__(self, step: Step) -> None:
        self._step, self._calls = step, 0
        self._graph, self._stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()

    def __call__(self, pixels: Tensor, labels: Labels) -> Tensor:
        self._calls += 1
        if self._calls <= WARM_UP_STEPS:
            return self._warm_up(pixels, labels)
        batch = [pixels, *labels] if isinstance(labels, MixedLabels) else [pixels, labels]
        if self._calls == WARM_UP_STEPS + 1:
            self._batch = [tensor.clone() for tensor in batch]
            inputs, *rest = self._batch
            # Other threads may be pinning memory for the batches to come.
            with _autotuned(), torch.cuda.graph(self._graph, None, self._stream, "thread_local"):
                self._loss = self._step(
                    inputs, MixedLabels(*rest) if isinstance(labels, MixedLabels) else rest[0]
                )
        for captured, tensor in zip(self._batch, batch, strict=True):
            captured.copy_(tensor)
        self._graph.replay()
        return self._loss

    def _warm_up(self, pixels: Tensor, labels: Labels) -> Tensor:
        torch.cuda.synchronize()
        with _autotuned(), torch.cuda.stream(self._stream):
            loss = self._step(pixels, labels)
        torch.cuda.synchronize()
        return loss


def _autotuned() -> AbstractContextManager[None]:
    """Turn on cuDNN's autotuning, which pays off only where shapes repeat."""
    return torch.backends.cudnn.flags(
        enabled=True, benchmark=True, allow_tf32=torch.backends.cudnn.allow_tf32
    )


class _Weighted(nn.Module):
    def __init__(self, module: nn.Module, loss: Loss, weight: float) -> None:
        super().__init__()
        self.module = module
        self.weighted: Loss = lambda *batch: weight * loss(*batch)

    def forward(self, pixels: Tensor, labels: Labels) -> Tensor:
        return self.weighted(pixels, labels)


def distributed_loss(module: nn.Module, loss: Loss, weight: float) -> Loss:
    """Wrap a loss in DDP. `weight` is this rank's number of images, divided by the mean over the ranks.

    A component may get no image on this rank, so DDP must look for unused parameters. That also keeps its
    buckets and the order of its sums fixed, so a resumed run is identical bit for bit.
    """
    return DistributedDataParallel(_Weighted(module, loss, weight), find_unused_parameters=True)
