"""What a sweep's objectives mean for ranking, and which kind of error its summaries lead with."""

from sweeps.config.settings import SearchSettings

ERRORS = {"error": "error", "top5_error": "top-5 error", "balanced_error": "balanced error"}
"""Each kind of error, with its name in a sentence. Its metrics are val_KIND and test_KIND."""
COSTS = ("flops", "model_bytes")


def error_kind(search: SearchSettings) -> str:
    """Return the first kind of error among the objectives, or else among the constraints, or else `error`."""
    kinds = (metric.removeprefix("val_") for metric in (*search.objectives, *search.constraints))
    return next(filter(ERRORS.__contains__, kinds), "error")


def ranking_metrics(search: SearchSettings) -> tuple[str, ...]:
    """Return the metrics by which models are ordered. Each decides the ties of those before it."""
    return (*search.objectives, f"val_{error_kind(search)}", "val_error", *COSTS)


def leading_metrics(search: SearchSettings) -> list[str]:
    """Return what a summary shows first: the first objective, then the validation and the test error."""
    return list(
        dict.fromkeys([search.objectives[0], *(f"{s}_{error_kind(search)}" for s in ("val", "test"))])
    )


def is_error(metric: str) -> bool:
    return metric.partition("_")[2] in ERRORS
