"""Compresses one fine component, by product quantisation or to int8."""

from typing import TYPE_CHECKING

from sweeps.config.settings import PQ, Compression
from sweeps.engine.estimate import Estimate, EstimateContext, Work
from sweeps.engine.stage import StageOutput
from sweeps.stages.shared.net_stage import (
    NetStage,
)
from sweeps.stages.shared.tasks import Quantization

if TYPE_CHECKING:
    from sweeps.engine.context import StageContext


class CompressStage(NetStage):
    name, stores_model = "compress", True

    pq: PQ | None
    options: Compression
    seed: int

    def build(self, context: StageContext) -> StageOutput:
        from hdcnn_core.compression.components import compress

        pq, component = self.pq, context.shared_tensors("component")
        default = (pq.s, pq.k) if pq and pq.s and pq.k else None
        layers = {name: (c.s, c.k) if c else None for name, c in ((pq and pq.layers) or {}).items()}
        state = compress(
            component, self.load(context).base(), default, layers, **dict(self.options), seed=self.seed
        )
        return StageOutput(state, {"bytes": sum(tensor.nbytes for tensor in state.values())})

    def estimate(self, context: EstimateContext) -> Estimate:
        profile = self.profile(context).profile
        matrices, saved = profile.quantized(self.pq, self.options)
        size = profile.component(len(context.inputs["component"].spec["classes"])).bytes - saved
        work: Work = [(Quantization(tuple(matrices), self.options.shared_centres), 1)] if matrices else []
        return Estimate({"bytes": size}, size, work)
