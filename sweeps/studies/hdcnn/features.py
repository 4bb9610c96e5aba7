"""Asks for the cached features that a frozen net's stages read."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal

from hdcnn_core.training.copies import Copy
from sweeps.engine.trial_context import Files, TrialContext
from sweeps.stages.features import SUBSETS, FeaturesStage
from sweeps.stages.shared.net_stage import FEATURES

PART_IMAGES, MAX_PARTS = 4096, 64
"""A split is cut into parts of about this many images, which any idle workers can take."""


def features(
    trial: TrialContext, net: dict[str, Any], images: Literal["train", "test"] | int, copies: Iterable[Copy]
) -> Files:
    """Return the inputs that hold these copies' features. There are none for a net without frozen layers."""
    if not (net["model"].frozen and trial.inputs.backbone):
        return {}
    model = replace(net["model"], dropout=0, head=(), head_dropout=0)
    sizes = trial.data.result["splits"]
    count = 1 if isinstance(images, int) else sum(sizes[split] for split in SUBSETS[images])
    parts = min(MAX_PARTS, math.ceil(count / PART_IMAGES))
    inputs = {"data": trial.data, "backbone": trial.inputs.backbone}
    stages = {
        f"{FEATURES}{copy.number}/{part}": (
            FeaturesStage(model=model, code=net["code"], images=images, copy_of=copy, part=(part, parts)),
            inputs,
        )
        for copy in copies
        for part in range(parts)
    }
    return {name: found for name, found in trial.run_all(stages).items() if found.result["cached"]}
