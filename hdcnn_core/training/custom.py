"""Wraps a user's own loss and augmentation, and checks what they return."""

from collections.abc import Callable

import torch
from torch import Tensor

from hdcnn_core.errors import InputError
from hdcnn_core.user_code import imported


def custom_loss(import_path: str) -> Callable[[Tensor, Tensor], Tensor]:
    """Return the user's function from logits (N, C) and labels (N) to the batch's mean loss."""
    function = imported(import_path, "base.loss")

    def loss(logits: Tensor, labels: Tensor) -> Tensor:
        value = function(logits, labels)
        if not isinstance(value, Tensor) or value.shape != ():
            raise InputError(
                f"base.loss: {import_path} returned {_describe(value)}; "
                "return a scalar tensor, the mean over the batch"
            )
        if logits.requires_grad and not value.requires_grad:
            raise InputError(
                f"base.loss: {import_path} returned a tensor without a gradient; "
                "compute it from the logits with differentiable torch operations"
            )
        return value

    return loss


def custom_augmentation(import_path: str) -> Callable[[Tensor, int], Tensor]:
    """Return a function that augments pixels (N, 3, H, W) in 0..255, given a seed for torch's generators.

    The user's function sees floats in 0..1. The generators are restored afterwards, so dropout is unaffected.
    """
    function = imported(import_path, "augment.custom")

    def augment(pixels: Tensor, seed: int) -> Tensor:
        with torch.no_grad(), torch.random.fork_rng([pixels.device] if pixels.is_cuda else []):
            torch.default_generator.manual_seed(seed)
            if pixels.is_cuda:
                torch.cuda.manual_seed(seed)
            batch = function((pixels / 255).clamp_(0, 1))  # interpolation can round to just above 255
        if not isinstance(batch, Tensor) or batch.shape != pixels.shape or not batch.is_floating_point():
            raise InputError(
                f"augment.custom: {import_path} returned {_describe(batch)}; "
                f"return a float tensor of the same shape as its input, {tuple(pixels.shape)}"
            )
        return (255 * batch.to(pixels.device, torch.float32)).contiguous(memory_format=torch.channels_last)

    return augment


def _describe(value: object) -> str:
    if isinstance(value, Tensor):
        return f"a {str(value.dtype).removeprefix('torch.')} tensor of shape {tuple(value.shape)}"
    return f"an object of type {type(value).__name__}"
