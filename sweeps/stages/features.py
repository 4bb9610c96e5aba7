"""Caches the frozen layers' output for some of a data set's images. Only unseen images go through them."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from hdcnn_core.training.copies import CENTRE, Copy
from hdcnn_core.user_code import source_digest
from sweeps.dotted import fingerprint
from sweeps.engine.estimate import Estimate, EstimateContext
from sweeps.engine.stage import StageOutput
from sweeps.stages.shared.net_stage import NetStage
from sweeps.stages.shared.tasks import ForwardPass

if TYPE_CHECKING:
    from torch import Tensor

    from sweeps.engine.context import StageContext

MAX_BYTES = 2**34
"""One copy of a split's features is not cached if it is larger. Each stage then recomputes what it needs."""
SUBSETS = {"train": ("fit", "held_out", "validation"), "test": ("test",)}
SAMPLED_PER_CLASS = 6


class FeaturesStage(NetStage):
    """Its file says in which shard each image's features are. Stages and sweeps share those shards."""

    name, runs_on = "features", "all"

    images: Literal["train", "test"] | int
    """All outside the test split, the test split, or a sample of about this many."""
    copy_of: Copy = CENTRE
    part: tuple[int, int] = (0, 1)
    """Which part of those images it takes, of how many. The parts are built side by side."""

    def user_code(self) -> list[str]:
        return [*super().user_code(), *filter(None, [self.copy_of.augmentation.custom])]

    def build(self, context: StageContext) -> StageOutput:
        import torch

        from hdcnn_core.inference.fusion import fused
        from sweeps.engine.feature_index import FeatureIndex
        from sweeps.stages.shared.feature_extraction import Extraction

        loader, everything = self.load(context), self._rows(context)
        features = loader.features(rows := everything.tensor_split(self.part[1])[self.part[0]])
        shape = features.read(CENTRE, rows[:1]).shape[1:]
        if (row_bytes := 4 * math.prod(shape)) * len(everything) > MAX_BYTES:
            return StageOutput(result={"cached": False})
        extractor = self._extractor(context, loader.backbone.net.frozen_blocks(self.model))
        extraction = Extraction(
            context, FeatureIndex(context.cache.store, extractor), features, self.copy_of, row_bytes
        )
        with fused(loader.backbone.front(self.model)):
            places, seconds = extraction.run()
        return StageOutput(
            places | {"rows": rows, "shape": torch.tensor(shape)}, {"cached": True, "work_seconds": seconds}
        )

    def estimate(self, context: EstimateContext) -> Estimate:
        net, data = self.profile(context), context.data
        total = data.count(*self._splits)
        total = min(total, self.images) if isinstance(self.images, int) else total
        if total * net.profile.frozen_output_bytes > MAX_BYTES:
            return Estimate({"cached": False})
        images = math.ceil(total / self.part[1])
        share = net.profile.frozen.flops / net.profile.whole(net.classes).flops
        parts = {"0": images * net.profile.frozen_output_bytes}
        return Estimate({"cached": True}, 32 * images, [(ForwardPass(net, 1), images * share)], images, parts)

    def _rows(self, context: StageContext) -> Tensor:
        import torch

        data = context.shared_tensors("data")
        rows = torch.cat([data[split] for split in self._splits]).sort().values
        if isinstance(self.images, int):
            return sample_rows(rows.cpu(), data["labels"].cpu(), self.images).to(context.device)
        return rows

    @property
    def _splits(self) -> tuple[str, ...]:
        return SUBSETS["test" if self.images == "test" else "train"]

    def _extractor(self, context: StageContext, blocks: int) -> str:
        """Return a hash of all that decides an image's features, besides the image."""
        same = {"model": replace(self.model, frozen=blocks), "images": "train", "part": (0, 1)}
        code = list(map(source_digest, self.user_code()))
        fields, size = self.model_copy(update=same).key_fields(), list(context.pixels.shape[1:])
        return fingerprint([self.version, fields, context.digests["backbone"], size, code])


def sample_rows(rows: Tensor, labels: Tensor, count: int) -> Tensor:
    """Return about `count` of the rows, equally many per class. Too small a sample leaves out classes."""
    import torch

    shuffled = rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))]
    by_class = shuffled[labels[shuffled].argsort(stable=True)].split(labels[rows].bincount().tolist())
    classes = min(len(by_class), max(2, count // SAMPLED_PER_CLASS))
    chosen = (by_class[n * len(by_class) // classes] for n in range(classes))
    return torch.cat([some[: max(SAMPLED_PER_CLASS, count // classes)] for some in chosen])
