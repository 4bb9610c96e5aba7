"""Temperature scaling (Guo et al., 2017).

Label smoothing spreads probability over every class, which would inflate large groups and defeat gating.
"""

import torch
from torch import Tensor, nn

INVERSE_TEMPERATURES = (1, 4)
"""The range of the inverse temperature. Smoothing only flattens, and a perfect classifier needs a bound."""


def best_logit_scale(probabilities: Tensor, labels: Tensor) -> float:
    """Return the inverse temperature that minimises the log loss on images that were not trained on."""
    logits = probabilities.clamp(min=1e-30).log()
    factors: list[float] = torch.linspace(*INVERSE_TEMPERATURES, 61).tolist()
    return min(factors, key=lambda factor: nn.functional.cross_entropy(factor * logits, labels).item())


@torch.no_grad()
def scale_logits(classifier: nn.Linear, scale: float) -> None:
    for parameter in classifier.parameters():
        parameter.mul_(scale)
