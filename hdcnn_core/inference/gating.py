"""Probabilistic averaging (equation 1) with conditional execution (section 6)."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from hdcnn_core.inference.gate import Gate


class Mixture(NamedTuple):
    probabilities: Tensor
    """(N, C)"""
    coarse: Tensor
    """(N, C): the base net's own probabilities."""
    executed: Tensor
    """(N, K): whether a fine component ran on an image."""

    @classmethod
    def concatenate(cls, runs: Iterable[Mixture]) -> Mixture:
        return cls(*map(torch.cat, zip(*runs, strict=True)))


def mix(coarse: Tensor, gate: Gate, component: Callable[[int, Tensor], Tensor]) -> Mixture:
    """Average the fine components, each weighted by its group's share B of the `coarse` probabilities (N, C).

    `component(k, rows)` gives component k's probabilities over its group, and is asked only for the rows
    that the gate lets through. The heaviest group always counts, since a β below 1 can exclude all of them.
    A group of one class has no component: its answer is that class.
    """
    groups, beta = gate.groups, gate.beta
    if not groups:
        return Mixture(coarse, coarse, coarse[:, :0].bool())
    classes = torch.tensor([index for group in groups for index in group], device=coarse.device)
    columns = classes.split([len(group) for group in groups])
    mass = torch.stack([coarse[:, group].sum(dim=1) for group in columns], dim=1)
    weights = mass / mass.sum(dim=1, keepdim=True)
    active = weights >= (1 / (beta * len(groups)) if beta else 0)
    active.scatter_(1, weights.argmax(dim=1, keepdim=True), True)
    confident = coarse.amax(dim=1, keepdim=True) >= (gate.confidence or torch.inf)
    active &= ~confident

    by_class = gate.mixture == "by_class"
    votes, voters = torch.zeros_like(coarse), torch.zeros_like(coarse)
    weights = weights * active
    for k, rows in _rows_by_group(active):
        fine = component(k, rows) if len(groups[k]) > 1 else 1
        cells, weight = (rows[:, None], columns[k]), weights[rows, k, None]
        votes[cells] += weight * fine * (mass[rows, k, None] if by_class else 1)
        if by_class:
            voters[cells] += weight
    if by_class:
        votes = torch.where(voters > 0, votes / voters, coarse)
    probabilities = torch.where(confident, coarse, votes / votes.sum(dim=1, keepdim=True))
    return Mixture(probabilities, coarse, active & active.new_tensor([len(group) > 1 for group in groups]))


def _rows_by_group(active: Tensor) -> list[tuple[int, Tensor]]:
    """Return (group, rows) for each group that has rows. It synchronises a GPU twice, whatever K is."""
    if torch.compiler.is_exporting():  # a graph cannot skip: every row runs, and some have no weight
        return [(k, torch.arange(active.shape[0])) for k in range(active.shape[1])]
    rows = active.T.nonzero()[:, 1].split(active.sum(dim=0).tolist())
    return [(k, some) for k, some in enumerate(rows) if len(some)]
