"""Mixup (Zhang et al., 2018): training on blends of two inputs, with the same blend of their two losses."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


class MixedLabels(NamedTuple):
    labels: Tensor
    """(2, n): each input's own label, and its partner's."""
    weight: Tensor
    """The partner's part in the blend. It is a tensor, so that a CUDA graph sees its changes."""


Labels = Tensor | MixedLabels


def label_rows(labels: Labels) -> Tensor:
    """Return the labels as (2, n) with mixup, and as (1, n) without."""
    return labels.labels if isinstance(labels, MixedLabels) else labels[None]


def blend_losses(losses: list[Tensor], labels: Labels) -> Tensor:
    """Return the batch's loss, given the loss for each of the `label_rows`."""
    if isinstance(labels, MixedLabels):
        return (1 - labels.weight) * losses[0] + labels.weight * losses[1]
    return losses[0]


def mixed_batches(
    read: Callable[[range], Iterator[tuple[Tensor, Tensor]]],
    share: range,
    batch_size: int,
    alpha: float,
    seed: int,
    first_step: int,
) -> Iterator[tuple[Tensor, MixedLabels]]:
    """Yield the places `share` of each batch, blended with their partners by a Beta(alpha, alpha) weight.

    `read` yields some places of each batch: inputs of any shape, and labels. Batches are shuffled, so
    partners can be neighbours: places 0 and 1, 2 and 3, and so on. A rank then reads at most two more inputs
    than its share, and the blends do not depend on the number of ranks. An odd place out stays as it is.
    """
    pairs = range(share.start - share.start % 2, min(share.stop + share.stop % 2, batch_size))
    own = slice(share.start - pairs.start, share.stop - pairs.start)
    for step, (inputs, labels) in enumerate(read(pairs), first_step):
        # A seed from the step leaves no random state to checkpoint.
        weight = np.random.default_rng([seed, step]).beta(alpha, alpha)
        partners = (torch.arange(own.start, own.stop, device=labels.device) ^ 1).clamp(max=len(pairs) - 1)
        inputs = inputs if inputs.is_floating_point() else inputs.float()
        both = torch.stack([labels[own], labels[partners]])
        yield (
            inputs[own].lerp(inputs[partners], weight),
            MixedLabels(both, torch.full((), weight, device=labels.device)),
        )
