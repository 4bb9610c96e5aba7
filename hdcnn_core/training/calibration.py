"""Temperature scaling (Guo et al., 2017).

Label smoothing spreads probability over every class, which would inflate large groups and defeat gating.
"""

import torch
from torch import Tensor, nn

SHARPNESS = (1, 4)
"""Smoothing only ever flattens. The upper end bounds the fit on images that are all classified rightly."""


@torch.no_grad()
def calibrate(classifier: nn.Linear, probabilities: Tensor, labels: Tensor) -> None:
    """Scale the logits so that the `probabilities` it gave images it has not seen fit their `labels` best."""
    logits = probabilities.clamp(min=1e-30).log()
    factors = torch.linspace(*SHARPNESS, 61).tolist()
    best = min(factors, key=lambda factor: nn.functional.cross_entropy(factor * logits, labels).item())
    for parameter in classifier.parameters():
        parameter.mul_(best)
