"""Fits a ZCA whitening to the training images."""

import math
from typing import TYPE_CHECKING

from sweeps.engine.estimate import Estimate, EstimateContext
from sweeps.engine.stage import Stage, StageOutput
from sweeps.stages.shared.tasks import Arithmetic

if TYPE_CHECKING:
    from sweeps.engine.context import StageContext


class ZCAStage(Stage):
    name, stores_model = "zca", True

    def build(self, context: StageContext) -> StageOutput:
        from hdcnn_core.models.whitening import ZCA
        from hdcnn_core.training.pixels import batches_of

        rows = context.shared_tensors("data")["fit"]
        return StageOutput(ZCA.fit(batches_of(context.pixels, rows, 1024)).state_dict())

    def estimate(self, context: EstimateContext) -> Estimate:
        side = 3 * math.prod(context.data.shape)  # a covariance matrix, and its eigenvectors
        load = 2 * side**2 * (context.data.count("fit") + 10 * side)
        return Estimate(size=4 * side**2, work=[(Arithmetic(load), 1)])
