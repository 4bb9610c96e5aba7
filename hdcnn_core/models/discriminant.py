"""Linear discriminant analysis (LDA): a linear classifier in closed form, from one pass over the features."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

MIN_VARIANCE = 1e-6
"""Of a feature, relative to the mean over all features. A constant feature then gets no weight."""


@torch.no_grad()
def fit_discriminant(
    classifier: nn.Linear, batches: Iterable[tuple[Tensor, Tensor]], shrinkage: float
) -> None:
    """Set the classifier's weights from batches of features (n, D) and labels (n).

    Each class is a Gaussian, and all share one covariance. On standardised features, that covariance is
    moved towards a multiple of the identity by `shrinkage`, from 0 to 1.
    """
    classes, width = classifier.weight.shape
    counts, sums, products = (
        classifier.weight.new_zeros(shape, dtype=torch.float64)
        for shape in (classes, (classes, width), (width, width))
    )
    for features, labels in batches:
        values = features.double()
        counts += labels.bincount(minlength=classes)
        sums.index_add_(0, labels, values)
        products.addmm_(values.T, values)
    total, means = counts.sum(), sums / counts.clamp(min=1)[:, None]
    centre = sums.sum(dim=0) / total
    variance = products.diagonal() / total - centre**2
    deviation = variance.clamp(min=MIN_VARIANCE * variance.mean().clamp(min=MIN_VARIANCE)).sqrt()
    within = (products - means.T @ sums) / total / deviation.outer(deviation)
    spread = within.diagonal().mean().clamp(min=MIN_VARIANCE)
    within = (1 - shrinkage) * within + shrinkage * spread * torch.eye(width, device=within.device)
    offsets = (means - centre) / deviation
    weight = torch.linalg.solve(within, offsets.T).T
    # A class with no image in this fold must never be predicted, and its logit must stay finite.
    bias = (counts / total).log().clamp(min=-1e4) - (weight * offsets).sum(dim=1) / 2
    classifier.weight.copy_(weight / deviation)
    classifier.bias.copy_(bias - (weight / deviation) @ centre)


def best_scale(logits: Tensor, labels: Tensor) -> float:
    """Return the inverse temperature that calibrates LDA's logits, which are far too confident.

    The labels are smoothed by one image's worth, since a split without errors would ask for certainty.
    """
    smoothing, logits = 1 / (len(labels) + 2), logits - logits.amax(dim=1, keepdim=True)
    scales: list[float] = torch.logspace(-3, 0, 37).tolist()
    return min(
        scales,
        key=lambda scale: nn.functional.cross_entropy(
            (scale * logits).clamp(min=-20), labels, label_smoothing=smoothing
        ).item(),
    )
