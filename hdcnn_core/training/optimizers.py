"""Builds the optimisers and their parameter groups."""

from typing import Any

import torch
from torch import nn

from hdcnn_core.models.heads import head_matrices
from hdcnn_core.models.nets import classifiers, matrix_layers
from hdcnn_core.training.muon import Muon
from hdcnn_core.training.schedule import Schedule


def make_optimizers(module: nn.Module, schedule: Schedule, dtype: torch.dtype) -> list[torch.optim.Optimizer]:
    """Return SGD for everything, or else Muon for the backbone's matrices and AdamW for the rest.

    A head is left to AdamW: orthogonalising one 4096-wide matrix costs more than a small net's whole step. A
    group's `boost` multiplies its rate.
    """
    muon, head = schedule.optimizer == "muon", head_matrices(module)
    groups: list[dict[str, Any]] = [
        {
            "params": list(layer.parameters()),
            "boost": schedule.classifier_boost,
            "weight_decay": schedule.weight_decay,
        }
        for layer in head
    ]
    for layer in classifiers(module):
        part = min(1, (schedule.fan_in or layer.in_features) / layer.in_features)
        groups.append({"params": list(layer.parameters()), "boost": schedule.classifier_boost * part})
    taken = dict.fromkeys(parameter for group in groups for parameter in group["params"])
    kernels = dict.fromkeys(
        layer.weight for layer in matrix_layers(module).values() if muon and layer.weight not in taken
    )
    groups.append({"params": [p for p in module.parameters() if p not in taken and p not in kernels]})
    cuda = next(module.parameters()).is_cuda

    def rate() -> Any:
        """Return the rate. On a GPU it is a tensor, so that a CUDA graph sees its changes."""
        return torch.tensor(schedule.lr, device="cuda") if cuda else schedule.lr

    groups = [group | {"lr": rate()} for group in groups]
    if not muon:
        options: dict[str, Any] = {"weight_decay": schedule.weight_decay, "nesterov": schedule.nesterov}
        sgd = torch.optim.SGD(groups, schedule.lr, 0.9, **options, fused=cuda or None)
        for weight in module.parameters() if cuda else ():  # fused, it makes them only at its first step
            sgd.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
        return [sgd]
    adam = torch.optim.AdamW(groups, schedule.lr, weight_decay=0, fused=True, capturable=cuda)
    return [Muon(list(kernels), rate(), schedule.weight_decay, dtype), adam] if kernels else [adam]


def set_lr(optimizers: list[torch.optim.Optimizer], rate: float) -> None:
    for group in (group for optimizer in optimizers for group in optimizer.param_groups):
        if isinstance(group["lr"], torch.Tensor):
            group["lr"].fill_(rate * group.get("boost", 1))
        else:
            group["lr"] = rate * group.get("boost", 1)
