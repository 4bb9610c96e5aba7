"""Metrics of predicted probabilities (N, C) and true labels (N). It can be imported without torch."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


def error(probabilities: Tensor, labels: Tensor) -> float:
    """Return the top-1 error, in percent."""
    return 100 * int((probabilities.argmax(dim=1) != labels).sum()) / len(labels)


def top5_error(probabilities: Tensor, labels: Tensor) -> float:
    """Return the top-5 error, in percent."""
    return 100 * int(missed_top5(probabilities, labels).sum()) / len(labels)


def balanced_error(probabilities: Tensor, labels: Tensor) -> float:
    """Return the mean of the classes' errors, in percent."""
    counts, wrong = labels.bincount(), probabilities.argmax(dim=1) != labels
    return round(100 * (labels.bincount(wrong.double())[counts > 0] / counts[counts > 0]).mean().item(), 10)


def missed_top5(probabilities: Tensor, labels: Tensor) -> Tensor:
    """Return whether each image's class is outside its five likeliest."""
    truth = probabilities.gather(1, labels[:, None])
    # Gating leaves most classes at exactly zero, and those must not count as predicted.
    return ((probabilities > truth).sum(dim=1) >= 5) | (truth.flatten() == 0)


def confusion(probabilities: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Return the row-normalised confusion matrix, and each true class's mean probabilities."""
    classes = probabilities.shape[1]
    counts = labels.bincount(minlength=classes).clamp(min=1)[:, None]

    def by_class(values: Tensor) -> Tensor:
        return values.new_zeros(classes, classes).index_add_(0, labels, values) / counts

    votes = probabilities.new_zeros(probabilities.shape).scatter_(
        1, probabilities.argmax(dim=1, keepdim=True), 1
    )
    return by_class(votes), by_class(probabilities)
