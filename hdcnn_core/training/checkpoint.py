"""Saves and restores the state that a training run needs to resume exactly."""

from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from hdcnn_core.training.batches import DataPosition


class Checkpointer(Protocol):
    def load(self) -> dict[str, Any] | None: ...

    def due(self) -> bool: ...

    def save(self, state: dict[str, Any]) -> None: ...


@dataclass(frozen=True)
class TrainingState:
    module: nn.Module
    optimizers: list[torch.optim.Optimizer]
    position: DataPosition
    loss: Tensor
    """Summed over the epoch so far."""

    def save(self, checkpointer: Checkpointer) -> None:
        state = {
            "module": self.module.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in self.optimizers],
            "bookmark": vars(self.position),
            "loss": self.loss,
            "random": torch.get_rng_state(),
            "cuda_random": torch.cuda.get_rng_state(self.loss.device) if self.loss.is_cuda else None,
        }
        checkpointer.save(state)

    def restore(self, checkpointer: Checkpointer) -> None:
        if not (state := checkpointer.load()):
            return
        self.module.load_state_dict(state["module"])
        for optimizer, saved in zip(self.optimizers, state["optimizers"], strict=True):
            # The groups' options depend on the device, which may be another now.
            own = optimizer.state_dict()
            optimizer.load_state_dict(own | {"state": own["state"] | saved["state"]})
        vars(self.position).update(state["bookmark"])
        self.loss.copy_(state["loss"])
        torch.set_rng_state(state["random"])
        if self.loss.is_cuda and state["cuda_random"] is not None:
            torch.cuda.set_rng_state(state["cuda_random"], self.loss.device)
