"""Computes errors and confusion from predicted probabilities (N, C)."""

from torch import Tensor, nn


def errors(probabilities: Tensor, labels: Tensor) -> dict[str, float]:
    """Return the top-1, top-5 and class-balanced errors, in percent."""
    wrong = probabilities.argmax(dim=1) != labels
    counts = labels.bincount()
    by_class = labels.bincount(wrong.double())[counts > 0] / counts[counts > 0]
    return {
        "error": 100 * int(wrong.sum()) / len(labels),
        "top5_error": 100 * int(missed_top5(probabilities, labels).sum()) / len(labels),
        "balanced_error": round(100 * by_class.mean().item(), 10),
    }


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

    votes = nn.functional.one_hot(probabilities.argmax(dim=1), classes).to(probabilities.dtype)
    return by_class(votes), by_class(probabilities)
