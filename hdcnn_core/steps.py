"""One step of training, alone or in a team."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from hdcnn_core.device import Compute

Loss = Callable[[Tensor, Tensor], Tensor]
"""Of a batch's pixels and labels."""
Step = Callable[[Tensor, Tensor], Tensor]
"""Changes the weights, and gives the loss that they had."""


def plain_step(loss: Loss, optimizers: Sequence[torch.optim.Optimizer], compute: Compute) -> Step:
    def step(pixels: Tensor, labels: Tensor) -> Tensor:
        with compute.autocast():
            value = loss(pixels, labels)
        value.backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        return compute.team.summed(value) / compute.team.size

    return step


class _Weighted(nn.Module):
    def __init__(self, module: nn.Module, loss: Loss, weight: float) -> None:
        super().__init__()
        self.module = module
        self.weighted: Loss = lambda *batch: weight * loss(*batch)

    def forward(self, pixels: Tensor, labels: Tensor) -> Tensor:
        return self.weighted(pixels, labels)


def shared_loss(module: nn.Module, loss: Loss, weight: float) -> Loss:
    """Its gradients are the team's mean. `weight` is this member's images over the mean member's.

    A component may get no image on this member. Looking for that also keeps DDP's buckets fixed, and
    with them the order of its sums, so a resumed run goes on bit for bit.
    """
    return DistributedDataParallel(_Weighted(module, loss, weight), find_unused_parameters=True)
