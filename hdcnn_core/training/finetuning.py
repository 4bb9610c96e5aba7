"""The loss under which the complete HD-CNN is fine-tuned (section 5.2)."""

from collections.abc import Mapping, Sequence
from typing import Self

import torch
from torch import Tensor, nn

from hdcnn_core.distributed import ProcessGroup
from hdcnn_core.models.nets import BaseNet, Component
from hdcnn_core.training.mixup import Labels, blend_losses, label_rows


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

    def forward(self, pixels: Tensor, labels: Labels) -> Tensor:
        """Return the loss. A component runs only on the images that have a label in its group."""
        features = self.base.shared(pixels)
        logits = self.base.rear(features.clone())  # its first layer may work in place
        log_weights = (
            logits[:, None].masked_fill(~self.member, -torch.inf).logsumexp(dim=2).log_softmax(dim=1)
        )

        # Each is (labels per image, N, K). A position means nothing where the group lacks the label.
        holds = self.member.T[label_rows(labels)]
        position = (self.member.cumsum(dim=1) - 1).clamp(min=0).T[label_rows(labels)]
        terms: Tensor = torch.where(holds, log_weights, -torch.inf)
        for name, component in self.fine.items():
            k = int(name)
            if len(rows := holds[:, :, k].any(dim=0).nonzero().flatten()):
                fine = component(features[rows]).log_softmax(dim=1)
                terms[:, rows, k] += fine.T.gather(0, position[:, rows, k])
        drift: Tensor = (self.target - self.process_group.mean(log_weights.exp())).square().sum()
        return self.consistency / 2 * drift - blend_losses(list(terms.logsumexp(dim=2).mean(dim=1)), labels)
