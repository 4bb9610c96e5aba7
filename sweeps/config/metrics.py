"""The metrics of the built-in studies. One with a `function` is computed by every scoring stage."""

from functools import partial

from hdcnn_core.inference import metrics
from sweeps.engine.metric import Metric
from sweeps.formats import operations, percent, size

_percent = partial(Metric, format=percent, limits=(0, 100))
_count = partial(Metric, format="{:,.0f}".format, integer=True)

METRICS = (
    _percent("val_error", function=metrics.error),
    _percent("base_val_error", "base net's validation error", objective=False),
    _percent("val_top5_error", "top-5 error", function=metrics.top5_error),
    _percent("val_balanced_error", function=metrics.balanced_error),
    _count("params", "parameters"),
    _count("flops", "operations", format=operations, unit="per image"),
    _count("model_bytes", "size", format=size, unit=""),
    Metric("components_run", format="{:.2f}".format, unit="components per image"),
    Metric("train_flops", "training operations", operations, objective=False),
    _percent("base_test_error", "base net's test error", objective=False),
    Metric("latency_ms", "ms per image", "{:.2f}".format, objective=False),
    Metric("base_latency_ms", "base net's ms per image", "{:.2f}".format, objective=False),
    _count("peak_memory_bytes", "memory", format=size, objective=False),
    _count("backbone_layers", objective=False),
    _percent("screened_val_error", objective=False),
)
ERRORS = ("error", "top5_error", "balanced_error")
"""The metrics that count wrong images, so that two models can be compared image by image."""
COSTS = ("flops", "model_bytes")
"""These break ties: the cheaper model wins."""
