"""The loss under which the complete HD-CNN is fine-tuned (section 5.2)."""

import functools
from collections.abc import Mapping, Sequence
from typing import Self

import torch
from torch import Tensor, nn

from hdcnn_core.nets import BaseNet, Component
from hdcnn_core.team import Team

OVERFLOW = 1e-9
"""The chance that a batch holds more images of a group than its component's capacity."""
CAPACITY_STEP = 16
"""Capacities are multiples of this, so that components share shapes, and cuDNN's plans for them."""
MAX_PADDING = 5
"""Padding costs memory. It is not used where it would multiply the components' images by more than this."""


class Complete(nn.Module):
    """Pixels and labels to the loss E of equation 4."""

    member: Tensor
    """(K, C): whether a group holds a class."""
    target: Tensor
    """(K): the t of equation 3."""

    def __init__(
        self,
        base: BaseNet,
        fine: Mapping[int, Component],
        groups: Sequence[Sequence[int]],
        class_counts: Tensor,
        consistency: float,
        team: Team = Team(),  # noqa: B008  # it is frozen
    ) -> None:
        """`consistency` is λ."""
        super().__init__()
        self.base, self.consistency, self.team = base, consistency, team
        self.fine = nn.ModuleDict({str(k): component for k, component in fine.items()})
        member = class_counts.new_zeros(len(groups), len(class_counts), dtype=torch.bool)
        for row, group in zip(member, groups, strict=True):
            row[list(group)] = True
        sizes = (member * class_counts).sum(dim=1)
        self.register_buffer("member", member)
        self.register_buffer("target", sizes / sizes.sum())
        self._shares = {k: float(sizes[k] / class_counts.sum()) for k in fine}
        self.pads = class_counts.is_cuda
        """Whether components get batches of a fixed size. On a GPU, cuDNN plans anew for each new size."""

    def capacities(self, batch_size: int) -> dict[int, int] | None:
        """Return how many images of a shuffled batch each component runs on, or None if that varies."""
        if not self.pads:
            return None
        found = {k: capacity(batch_size, share) for k, share in self._shares.items()}
        needed = batch_size * sum(self._shares.values())
        return found if sum(found.values()) <= MAX_PADDING * needed else None

    def train(self, mode: bool = True) -> Self:
        """A component sees only a few images of a batch, so its batch norm keeps the statistics it has."""
        super().train(mode)
        for layer in self.fine.modules():
            if getattr(layer, "track_running_stats", False):
                layer.eval()
        return self

    def forward(self, pixels: Tensor, labels: Tensor) -> Tensor:
        """Return the loss. A component enters p_y only for images of its group, so it runs only on those.

        Other images may pad its batch. Their terms stay at -inf, so they add nothing to any gradient.
        """
        features = self.base.shared(pixels)
        logits = self.base.rear(features.clone())  # its first layer may work in place
        log_weights = (
            logits[:, None].masked_fill(~self.member, -torch.inf).logsumexp(dim=2).log_softmax(dim=1)
        )

        holds = self.member.T[labels]
        position = (self.member.cumsum(dim=1) - 1).clamp(min=0).T[labels]
        terms: Tensor = log_weights.masked_fill(~holds, -torch.inf)
        own_first = holds.T.byte().argsort(dim=1, descending=True, stable=True)
        counts = self.capacities(len(labels)) or holds.sum(dim=0).tolist()
        for name, component in self.fine.items():
            k = int(name)
            if len(rows := own_first[k, : counts[k]]):
                # Picking rows with the channels last keeps that order in memory.
                fine = component(features.movedim(1, -1).index_select(0, rows).movedim(-1, 1))
                losses = nn.functional.cross_entropy(fine, position[rows, k], reduction="none")
                terms[:, k].index_add_(0, rows, losses, alpha=-1)
        drift: Tensor = (self.target - self.team.mean(log_weights.exp())).square().sum()
        return self.consistency / 2 * drift - terms.logsumexp(dim=1).mean()


@functools.lru_cache(maxsize=4096)
def capacity(batch_size: int, share: float) -> int:
    """Return a batch size for a component whose group holds this `share` of the images. See `OVERFLOW`."""
    counts = torch.arange(batch_size + 1, dtype=torch.float64)
    chances = torch.distributions.Binomial(batch_size, counts.new_tensor(share)).log_prob(counts).exp()
    most = int((1 - chances.cumsum(dim=0) > OVERFLOW).sum())
    return min(batch_size, -(-most // CAPACITY_STEP) * CAPACITY_STEP)
