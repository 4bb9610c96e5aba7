"""Splits all images outside the test split into folds. Each fold's splits are a part of the stage."""

from typing import TYPE_CHECKING

from sweeps.engine.estimate import Estimate, EstimateContext
from sweeps.engine.stage import Stage, StageOutput
from sweeps.stages.features import SUBSETS

if TYPE_CHECKING:
    from sweeps.engine.context import StageContext


class FoldsStage(Stage):
    """Its own file has the `validation` rows of all folds, in order."""

    name, runs_on = "folds", "any"

    folds: int

    def build(self, context: StageContext) -> StageOutput:
        import numpy as np
        import torch

        from hdcnn_core.data.folds import assign_folds, held_out_of
        from hdcnn_core.training.features import image_ids

        pooled = torch.cat(list(map(context.rows, SUBSETS["train"])))
        images, rows = image_ids(context.pixels, pooled), pooled.cpu().numpy()
        labels = context.shared_tensors("data")["labels"].cpu().numpy()
        groups = (
            context.tensors("groups")["groups"].cpu().numpy()[rows] if "groups" in context.digests else None
        )
        fold_of, parts = assign_folds(images, labels[rows], groups, self.folds), {}
        for fold in range(self.folds):
            rest = rows[fold_of != fold]
            held_out = held_out_of(labels[rest])
            splits = {"fit": np.delete(rest, held_out), "held_out": rest[held_out]}
            splits["validation"] = rows[fold_of == fold]
            by_class = {name: some[labels[some].argsort(kind="stable")] for name, some in splits.items()}
            parts[str(fold)] = {name: torch.from_numpy(some) for name, some in by_class.items()}
        pooled = torch.cat([part["validation"] for part in parts.values()])
        sizes = {name: len(some) for name, some in parts["0"].items()}
        return StageOutput({"validation": pooled}, {"splits": sizes}, parts=parts)

    def estimate(self, context: EstimateContext) -> Estimate:
        validation = (count := context.data.count(*SUBSETS["train"])) // self.folds
        held_out = max(len(context.data.class_counts), (count - validation) // 10)
        sizes = {"fit": max(1, count - validation - held_out), "held_out": held_out, "validation": validation}
        return Estimate({"splits": sizes}, 8 * count, parts={str(n): 8 * count for n in range(self.folds)})
