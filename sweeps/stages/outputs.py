"""Stores every component's probabilities on the validation split. One pass serves every gate."""

from typing import TYPE_CHECKING

from hdcnn_core.errors import InfeasibleError
from sweeps.engine.estimate import Estimate, EstimateContext
from sweeps.engine.stage import StageOutput, Tensors
from sweeps.stages.shared import guesses
from sweeps.stages.shared.net_stage import NetStage, Views, component_classes
from sweeps.stages.shared.tasks import ForwardPass

if TYPE_CHECKING:
    from hdcnn_core.models.nets import BaseNet
    from hdcnn_core.training.batches import Images
    from sweeps.engine.context import StageContext


SHARD_BYTES = 2**30
"""The most that one shard would take if every group held every class."""


class OutputsStage(NetStage):
    name, runs_on = "outputs", "all"

    views: Views

    def build(self, context: StageContext) -> StageOutput:
        import torch

        from sweeps.engine.context import as_file

        loader = self.load(context)
        model, validation = loader.hdcnn(), loader.images("validation")
        dense = {} if isinstance(self.views, int) else self._dense_costs(model.base, validation.sample(1))
        per_shard = max(
            1, SHARD_BYTES // (4 * model.base.rear.classifier.out_features * (1 + len(model.fine)))
        )

        def shard(start: int) -> Tensors:
            def progress(done: int, _: int) -> None:
                context.progress(start + done, len(validation))

            found = loader.evaluate(
                model.outputs, validation.slice(start, start + per_shard), self.views, progress
            )
            return dict(zip(["coarse", *map(str, model.fine)], found, strict=True))

        if len(validation) <= per_shard:
            return StageOutput(shard(0), dense)
        for tensors in map(shard, range(0, len(validation), per_shard)):
            if context.compute.process_group.is_main:
                context.shards.put(as_file(tensors))
        listing = {name: torch.from_numpy(array) for name, array in context.shards.listing().items()}
        return StageOutput(listing, dense)

    def estimate(self, context: EstimateContext) -> Estimate:
        net, components = self.profile(context), component_classes(context)
        images, crops = context.data.count("validation"), guesses.crops(self.views)
        size = 4 * images * (net.classes + sum(components.values()))
        return Estimate(
            {"base": crops, "rear": crops}, size, [(ForwardPass(net, self.views, len(components)), images)]
        )

    def _dense_costs(self, net: BaseNet, image: Images) -> dict[str, float]:
        """Return the cost of dense views in crops. It is counted, since some nets resize their input."""
        import torch

        from hdcnn_core.models.nets import count_flops

        seen = [*(views[0] for views in next(image.views(self.views))), image.centre_crops()]
        with torch.no_grad():
            try:
                counted = {"base": [count_flops(net, pixels) for pixels in seen]}
            except (RuntimeError, AssertionError) as error:
                raise InfeasibleError(
                    f"score.views: this backbone cannot take dense views ({error})"
                ) from None
            counted["rear"] = [count_flops(net.rear, net.shared(pixels)) for pixels in seen]
        return {part: sum(counts[:-1]) / counts[-1] for part, counts in counted.items()}
