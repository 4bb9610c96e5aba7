"""The training loop that all stages use."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import torch
from torch import Tensor, nn

from hdcnn_core.device import Compute
from hdcnn_core.errors import DivergedError
from hdcnn_core.training.batches import DataPosition, Images
from hdcnn_core.training.checkpoint import Checkpointer, TrainingState
from hdcnn_core.training.custom import custom_loss
from hdcnn_core.training.mixup import Labels, blend_losses, label_rows, mixed_batches
from hdcnn_core.training.optimizers import make_optimizers, set_lr
from hdcnn_core.training.schedule import Augmentation, Schedule
from hdcnn_core.training.steps import CudaGraphStep, Loss, distributed_loss, eager_step

Progress = Callable[[int, int], None]
"""Called with the number of images done and the total."""

STEPS_BETWEEN_CHECKS = 100
"""Reading the loss makes a GPU synchronise, so it is checked only this often and after each epoch."""


def supervised_loss(
    nets: Iterable[nn.Module], schedule: Schedule, frozen: Callable[[Tensor], Tensor] | None = None
) -> Loss:
    """Return the schedule's loss, summed over `nets`. They take the output of the `frozen` layers, if any."""
    built_in: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
        "cross_entropy": partial(nn.functional.cross_entropy, label_smoothing=schedule.label_smoothing),
        "hinge": nn.functional.multi_margin_loss,
    }
    criterion = custom_loss(schedule.loss) if schedule.has_custom_loss else built_in[schedule.loss]

    def of_logits(logits: Tensor, labels: Labels) -> Tensor:
        return blend_losses([criterion(logits, row) for row in label_rows(labels)], labels)

    def loss(pixels: Tensor, labels: Labels) -> Tensor:
        with torch.no_grad():
            inputs = frozen(pixels) if frozen else pixels
        return torch.stack([of_logits(net(inputs), labels) for net in nets]).sum()

    return loss


def train(
    module: nn.Module,
    loss: Loss,
    images: Images,
    schedule: Schedule,
    compute: Compute,
    *,
    mirror: bool,
    seed: int,
    augmentation: Augmentation = Augmentation(),  # noqa: B008  # it is frozen
    progress: Progress = lambda done, total: None,
    checkpointer: Checkpointer | None = None,
    static: bool = False,
) -> Iterator[float]:
    """Train `module`, and yield each epoch's mean loss with the module in evaluation mode.

    Several workers split each batch, so apart from batch norm and dropout they take one process's steps.

    Args:
        module: Holds the parameters to train.
        loss: Maps a batch's pixels and labels to a scalar. With mixup, the labels are `MixedLabels`.
        images: The training set.
        schedule: The length, batch size, optimiser and learning rate.
        compute: The device, precision and process group.
        mirror: Whether to flip images horizontally.
        seed: Decides the order and augmentation of the images.
        augmentation: Further augmentations.
        progress: Called after each step.
        checkpointer: Saves the state now and then. If it holds one, only the remaining epochs are run.
        static: Whether `loss` runs the same operations on every batch, so that a CUDA graph can replay it.
    """
    process_group, batch_size = compute.process_group, min(schedule.batch_size, len(images))
    # Batch norm needs two images. If there are too few, every rank takes the whole batch.
    split = batch_size >= 2 * process_group.size
    share = process_group.local_range(batch_size) if split else range(batch_size)
    per_epoch, steps = schedule.steps_per_epoch(len(images)), schedule.steps(len(images))
    optimizers = make_optimizers(module, schedule, compute.dtype)
    state = TrainingState(module, optimizers, DataPosition(), torch.zeros((), device=compute.device))
    if checkpointer:
        state.restore(checkpointer)
    position, total = state.position, state.loss
    done = position.epoch * per_epoch + position.batches
    generator = torch.Generator().manual_seed(seed)
    read = partial(images.training_batches, batch_size, mirror, augmentation, generator, position)
    alpha = augmentation.mixup
    batches: Iterator[tuple[Tensor, Labels]] = (
        mixed_batches(read, share, batch_size, alpha, seed, done) if alpha else read(share)
    )
    if process_group.size > 1:
        loss = distributed_loss(module, loss, len(share) * process_group.size / batch_size if split else 1)
    take_step = eager_step(loss, optimizers, compute)
    if static and can_capture(schedule, compute):
        take_step = CudaGraphStep(take_step)

    def after_step(step: int) -> None:
        if checkpointer and step < steps and checkpointer.due():
            state.save(checkpointer)
        progress(step * batch_size, steps * batch_size)

    for start in range(position.epoch * per_epoch, steps, per_epoch):
        module.train()
        end = min(start + per_epoch, steps)
        for step in range(max(start, done) + 1, end + 1):
            if process_group.size > 1:  # per-rank dropout, with no random state to checkpoint
                torch.manual_seed(hash((seed, step, process_group.rank)))
            set_lr(optimizers, schedule.rate((step - 0.5) / steps))
            total += take_step(*next(batches))
            if step % STEPS_BETWEEN_CHECKS == 0:
                require_finite(total, f"the loss by step {step}")
            process_group.run_on_main(partial(after_step, step))
        process_group.broadcast(module.buffers())
        require_finite(total, f"the loss by step {end}")
        module.eval()
        yield total.item() / (end - start)
        total.zero_()


def can_capture(schedule: Schedule, compute: Compute) -> bool:
    """True if a static net's step can run as a CUDA graph. Augmentation always runs outside the graph.

    A user's loss may branch on its inputs, and a graph would repeat the first branch that it took.
    """
    return compute.device.type == "cuda" and compute.process_group.size == 1 and not schedule.has_custom_loss


def require_finite(values: Tensor, what: str) -> Tensor:
    if not values.isfinite().all():
        raise DivergedError(f"{what} is NaN or infinite; lower the learning rate")
    return values
