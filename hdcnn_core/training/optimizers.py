"""Builds the optimisers and their parameter groups."""

import itertools
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from hdcnn_core.models.heads import Hidden, head_matrices
from hdcnn_core.models.nets import BaseNet, Component, classifiers, matrix_layers
from hdcnn_core.training.muon import Muon
from hdcnn_core.training.schedule import Schedule


def make_optimizers(module: nn.Module, schedule: Schedule, dtype: torch.dtype) -> list[torch.optim.Optimizer]:
    """Return SGD or AdamW for everything, or else Muon for the backbone's matrices and AdamW for the rest.

    Muon leaves a head to AdamW: orthogonalising one 4096-wide matrix costs more than a small net's whole
    step. A group's `boost` multiplies its rate.
    """
    cuda = next(module.parameters()).is_cuda
    boosts, depths = _classifier_boosts(module, schedule), _depths(module)
    weights = list(dict.fromkeys([*boosts, *module.parameters()]))

    def groups(members: Iterable[Tensor], decayed: Iterable[Tensor]) -> list[dict[str, Any]]:
        decays = dict.fromkeys(decayed, schedule.weight_decay)

        def options(weight: Tensor) -> tuple[float, float]:
            boost = boosts.get(weight, 1) * schedule.layer_decay ** depths.get(weight, 0)
            return boost, decays.get(weight, 0)

        # Sorting makes fewer groups. Stored checkpoints of Muon and SGD number their weights unsorted.
        ordered = sorted(members, key=options) if schedule.optimizer == "adamw" else members
        return [
            {"params": list(params), "boost": boost, "weight_decay": decay, "lr": rate()}
            for (boost, decay), params in itertools.groupby(ordered, options)
        ]

    def rate() -> Any:
        """Return the rate. On a GPU it is a tensor, so that a CUDA graph sees its changes."""
        return torch.tensor(schedule.lr, device="cuda") if cuda else schedule.lr

    def adamw(members: Iterable[Tensor], decayed: Iterable[Tensor]) -> torch.optim.Optimizer:
        return torch.optim.AdamW(groups(members, decayed), schedule.lr, fused=True, capturable=cuda)

    if schedule.optimizer == "sgd":
        options: dict[str, Any] = {"nesterov": schedule.nesterov, "fused": cuda or None}
        sgd = torch.optim.SGD(groups(weights, weights), schedule.lr, 0.9, **options)
        for weight in weights if cuda else ():  # fused, it makes them only at its first step
            sgd.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
        return [sgd]
    if schedule.optimizer == "adamw":
        return [adamw(weights, _matrices(module))]
    kernels = dict.fromkeys(
        layer.weight for layer in matrix_layers(module).values() if layer.weight not in boosts
    )
    head = [weight for layer in head_matrices(module) for weight in layer.parameters()]
    adam = adamw([weight for weight in weights if weight not in kernels], head)
    if not kernels:
        return [adam]
    return [Muon(groups(kernels, kernels), schedule.lr, schedule.weight_decay, dtype), adam]


def _classifier_boosts(module: nn.Module, schedule: Schedule) -> dict[Tensor, float]:
    """Return the factor on the rate of each weight of the heads' matrices and the classifiers."""
    parts: dict[nn.Linear, float] = dict.fromkeys(head_matrices(module), 1)
    for layer in classifiers(module):
        parts[layer] = min(1, (schedule.fan_in or layer.in_features) / layer.in_features)
    return {
        weight: schedule.classifier_boost * part
        for layer, part in parts.items()
        for weight in layer.parameters()
    }


def _depths(module: nn.Module) -> dict[Tensor, int]:
    """Return the number of each backbone weight's block, counted back from the classifier, which is 0.

    A block is a child of the trunk or the body that has parameters. A batch norm goes with the layer before
    it. A head goes with the classifier, since it is just as new.
    """
    chains = [[*net.trunk, *net.rear.body] for net in module.modules() if isinstance(net, BaseNet)]
    chains += [list(part.body) for part in module.modules() if isinstance(part, Component)]
    depths: dict[Tensor, int] = {}
    for chain in chains:
        depth = 1
        for layer in reversed(chain):
            if (weights := list(layer.parameters())) and not isinstance(layer, Hidden):
                depths |= dict.fromkeys(weights, depth)
                depth += not isinstance(layer, nn.BatchNorm2d)
    return depths


def _matrices(module: nn.Module) -> list[Tensor]:
    """Return the weight matrices and kernels, and so no norm, bias, token or position embedding."""
    return [
        weight
        for layer in module.modules()
        if not isinstance(layer, nn.Embedding | nn.LayerNorm)
        for name, weight in layer.named_parameters(recurse=False)
        if weight.ndim > 1 and name.endswith("weight")
    ]


def set_lr(optimizers: list[torch.optim.Optimizer], rate: float) -> None:
    for group in (group for optimizer in optimizers for group in optimizer.param_groups):
        if isinstance(group["lr"], torch.Tensor):
            group["lr"].fill_(rate * group.get("boost", 1))
        else:
            group["lr"] = rate * group.get("boost", 1)
