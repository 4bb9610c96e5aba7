"""Temperature scaling (Guo et al., 2017).

Label smoothing spreads probability over every class, which would inflate large groups and defeat gating.
"""

import torch
from torch import Tensor, nn

INVERSE_TEMPERATURES = (1, 4)
"""The range of the inverse temperature. Smoothing only flattens, and a perfect classifier needs a bound."""


@torch.no_grad()
def calibrate(classifier: nn.Linear, probabilities: Tensor, labels: Tensor) -> None:
    """Scale the classifier's logits to minimise the log loss of its `probabilities` on held-out images."""
    logits = probabilities.clamp(min=1e-30).log()
    factors = torch.linspace(*INVERSE_TEMPERATURES, 61).tolist()
    best = min(factors, key=lambda factor: nn.functional.cross_entropy(factor * logits, labels).item())
    for parameter in classifier.parameters():
        parameter.mul_(best)
