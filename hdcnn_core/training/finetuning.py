"""The loss under which the complete HD-CNN is fine-tuned (section 5.2)."""

from collections.abc import Mapping, Sequence
from typing import Self

import torch
from torch import Tensor, nn

from hdcnn_core.distributed import ProcessGroup
from hdcnn_core.models.nets import BaseNet, Component


class FinetuningLoss(nn.Module):
    """Maps pixels and labels to the loss E of equation 4. It holds the nets that are trained."""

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
        process_group: ProcessGroup = ProcessGroup(),  # noqa: B008  # it is frozen
    ) -> None:
        """`consistency` is λ."""
        super().__init__()
        self.base, self.consistency, self.process_group = base, consistency, process_group
        self.fine = nn.ModuleDict({str(k): component for k, component in fine.items()})
        member = class_counts.new_zeros(len(groups), len(class_counts), dtype=torch.bool)
        for row, group in zip(member, groups, strict=True):
            row[list(group)] = True
        sizes = (member * class_counts).sum(dim=1)
        self.register_buffer("member", member)
        self.register_buffer("target", sizes / sizes.sum())

    def train(self, mode: bool = True) -> Self:
        """Set the mode, but keep the components' batch norm statistics: each sees only a few images."""
        super().train(mode)
        for layer in self.fine.modules():
            if getattr(layer, "track_running_stats", False):
                layer.eval()
        return self

    def forward(self, pixels: Tensor, labels: Tensor) -> Tensor:
        """Return the loss. A component runs only on the images whose label is in its group."""
        features = self.base.shared(pixels)
        logits = self.base.rear(features.clone())  # its first layer may work in place
        log_weights = (
            logits[:, None].masked_fill(~self.member, -torch.inf).logsumexp(dim=2).log_softmax(dim=1)
        )

        holds = self.member.T[labels]
        position = (self.member.cumsum(dim=1) - 1).T[labels]
        terms: Tensor = log_weights.masked_fill(~holds, -torch.inf)
        for name, component in self.fine.items():
            k = int(name)
            if len(rows := holds[:, k].nonzero().flatten()):
                fine = component(features[rows])
                terms[rows, k] -= nn.functional.cross_entropy(fine, position[rows, k], reduction="none")
        drift: Tensor = (self.target - self.process_group.mean(log_weights.exp())).square().sum()
        return self.consistency / 2 * drift - terms.logsumexp(dim=1).mean()
