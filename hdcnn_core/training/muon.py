"""Muon (Jordan et al., 2024): momentum whose update is made nearly orthogonal.

`torch.optim.Muon` takes no convolution kernels, and always computes in bf16, which most CPUs emulate.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

STREAMS = 8
MOMENTUM = 0.9
QUINTIC = (3.4445, -4.7750, 2.0315)
"""Newton-Schulz coefficients that bring singular values close to 1 in five steps."""


class Muon(torch.optim.Optimizer):
    def __init__(self, kernels: ParamsT, lr: float, weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(kernels, {"lr": lr, "weight_decay": weight_decay})
        self.dtype = dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            # A component that no image of this batch needed has no gradient.
            for kernel in _on_parallel_streams(
                [kernel for kernel in group["params"] if kernel.grad is not None]
            ):
                self._update(kernel, group["lr"], group["weight_decay"])

    def _update(self, kernel: Any, lr: float | Tensor, weight_decay: float) -> None:
        if not self.state[kernel]:
            self.state[kernel]["velocity"] = torch.zeros_like(kernel)
        velocity = self.state[kernel]["velocity"].lerp_(kernel.grad, 1 - MOMENTUM)
        # Inputs last: for a channels-last kernel that is its order in memory.
        direction = kernel.grad.lerp(velocity, MOMENTUM).movedim(1, -1)
        matrix = orthogonalize(direction.flatten(1).to(self.dtype))
        # The size of an AdamW update, so that one learning rate serves both.
        scale = 0.2 * max(matrix.shape) ** 0.5
        kernel.mul_(1 - lr * weight_decay)
        kernel.sub_(matrix.reshape(direction.shape).movedim(-1, 1) * (lr * scale))


def _on_parallel_streams(kernels: list[Tensor]) -> Iterator[Tensor]:
    """Yield the kernels. In a CUDA graph each gets a side stream, since one alone cannot fill the GPU."""
    if not (kernels and kernels[0].is_cuda and torch.cuda.is_current_stream_capturing()):
        yield from kernels
        return
    trunk, branches = torch.cuda.current_stream(), [torch.cuda.Stream() for _ in range(STREAMS)]
    for branch in branches:
        branch.wait_stream(trunk)
    for kernel, branch in zip(kernels, itertools.cycle(branches)):
        with torch.cuda.stream(branch):
            yield kernel
    for branch in branches:
        trunk.wait_stream(branch)


def orthogonalize(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize(matrix.T).T
    a, b, c = QUINTIC
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
