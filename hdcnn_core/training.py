"""The one training loop."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from hdcnn_core.batches import Images
from hdcnn_core.device import Compute
from hdcnn_core.errors import DivergedError
from hdcnn_core.muon import Muon

Progress = Callable[[int, int], None]
"""Told the images done and the images in all."""

WARM_UP = 0.1
STEPS_BETWEEN_CHECKS = 100
"""Looking at the loss makes a GPU wait, so it is done this rarely, and at each epoch's end."""


@dataclass(frozen=True)
class Schedule:
    epochs: float
    batch_size: int
    lr: float
    weight_decay: float
    iterations: int | None = None
    """Takes the place of `epochs`."""


def make_optimizers(module: nn.Module, schedule: Schedule, dtype: torch.dtype) -> list[torch.optim.Optimizer]:
    """Muon for convolution kernels, AdamW for the classifier, biases and batch norm."""
    kernels = [parameter for parameter in module.parameters() if parameter.ndim > 2]
    others = [parameter for parameter in module.parameters() if parameter.ndim <= 2]
    return [
        Muon(kernels, schedule.lr, schedule.weight_decay, dtype),
        torch.optim.AdamW(others, schedule.lr, weight_decay=0, fused=True),
    ]


def train(
    module: nn.Module,
    images: Images,
    schedule: Schedule,
    compute: Compute,
    *,
    mirror: bool,
    seed: int,
    frozen: Callable[[Tensor], Tensor] = lambda pixels: pixels,
    progress: Progress = lambda done, total: None,
) -> Iterator[float]:
    """Train `module` on what the `frozen` layers make of the images, and yield each epoch's mean loss.

    The learning rate rises in a line for a tenth of the steps, and then falls in a line to zero.
    At each yield the module is in evaluation mode.
    """
    batch_size = min(schedule.batch_size, len(images))
    per_epoch = math.ceil(len(images) / batch_size)
    steps = schedule.iterations or math.ceil(schedule.epochs * per_epoch)
    optimizers = make_optimizers(module, schedule, compute.dtype)
    generator = torch.Generator().manual_seed(seed)

    for start in range(0, steps, per_epoch):
        module.train()
        length = min(per_epoch, steps - start)
        total = torch.zeros((), device=compute.device)
        epoch = itertools.islice(images.shuffled(batch_size, mirror, generator), length)
        for step, (pixels, labels) in enumerate(epoch, start + 1):
            with compute.autocast():
                with torch.no_grad():
                    inputs = frozen(pixels)
                loss = nn.functional.cross_entropy(module(inputs), labels)
            loss.backward()
            at = (step - 0.5) / steps
            for optimizer in optimizers:
                optimizer.param_groups[0]["lr"] = schedule.lr * min(at / WARM_UP, (1 - at) / (1 - WARM_UP))
                optimizer.step()
                optimizer.zero_grad()
            total += loss.detach()
            if step % STEPS_BETWEEN_CHECKS == 0:
                require_finite(total, f"the loss by step {step}")
            progress(step * batch_size, steps * batch_size)
        require_finite(total, f"the loss by step {start + length}")
        module.eval()
        yield total.item() / length


def require_finite(values: Tensor, what: str) -> Tensor:
    if not values.isfinite().all():
        raise DivergedError(f"{what} is NaN or infinite; lower the learning rate")
    return values
