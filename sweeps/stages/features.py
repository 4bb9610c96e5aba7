"""Caches the frozen layers' output for some of a data set's images. Only unseen images go through them."""

import math
import time
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from hdcnn_core.errors import DivergedError
from hdcnn_core.training.copies import CENTRE, Copy
from hdcnn_core.user_code import source_digest
from sweeps.dotted import fingerprint
from sweeps.engine.estimate import Estimate, EstimateContext
from sweeps.engine.stage import StageOutput
from sweeps.stages.shared.net_stage import NetStage
from sweeps.stages.shared.tasks import ForwardPass

if TYPE_CHECKING:
    from torch import Tensor

    from hdcnn_core.training.features import Features
    from sweeps.engine.context import StageContext
    from sweeps.engine.feature_index import FeatureIndex

MAX_BYTES = 2**34
"""One copy of a split's features is not cached if it is larger. Each stage then recomputes what it needs."""
SHARD_BYTES, SHARD_IMAGES = 2**26, 1024
SUBSETS = {"train": ("fit", "held_out", "validation"), "test": ("test",)}
SAMPLED_PER_CLASS = 6
REPORTED = {"cpu": 16, "cuda": 512}
"""The images between two reports of progress."""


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

        from hdcnn_core.training.features import image_ids
        from sweeps.engine.feature_index import FeatureIndex

        loader, on_main = self.load(context), context.compute.process_group.run_on_main
        everything = self._rows(context)
        features = loader.features(rows := everything.tensor_split(self.part[1])[self.part[0]])
        shape = features.read(CENTRE, rows[:1]).shape[1:]
        if (row_bytes := 4 * math.prod(shape)) * len(everything) > MAX_BYTES:
            return StageOutput(result={"cached": False})
        blocks = loader.backbone.net.frozen_blocks(self.model)
        index, ids = (
            FeatureIndex(context.cache.store, self._extractor(context, blocks)),
            image_ids(context.pixels, rows),
        )
        row_of = dict(zip(ids, rows.tolist(), strict=True))  # identical images count once
        stored = on_main(lambda: index.locate(list(row_of), row_bytes)).shard >= 0
        missing = {
            image: row for (image, row), known in zip(row_of.items(), stored, strict=True) if not known
        }
        started = time.perf_counter()
        self._extract(context, features, index, missing, max(1, min(SHARD_IMAGES, SHARD_BYTES // row_bytes)))
        result = {"cached": True, "work_seconds": time.perf_counter() - started}

        found = on_main(lambda: index.locate(list(row_of), row_bytes))
        if (found.shard < 0).any():
            raise OSError("some features were removed from the home while they were computed; run again")
        context.shards.files.extend(found.files)
        number = {image: n for n, image in enumerate(row_of)}
        each = [number[image] for image in ids]
        arrays = {"shard": found.shard[each], "place": found.place[each], "check": found.check[each]}
        tensors = {
            name: torch.from_numpy(array) for name, array in (arrays | context.shards.listing()).items()
        }
        return StageOutput(tensors | {"rows": rows, "shape": torch.tensor(shape)}, result)

    def estimate(self, context: EstimateContext) -> Estimate:
        net, data = self.profile(context), context.data
        is_sample = isinstance(self.images, int)
        total = (
            min(int(self.images), data.count("fit")) if is_sample else data.count(*SUBSETS[str(self.images)])
        )
        if total * net.profile.frozen_output_bytes > MAX_BYTES:
            return Estimate({"cached": False})
        images = math.ceil(total / self.part[1])
        share = net.profile.frozen.flops / net.profile.whole(net.classes).flops
        parts = {"0": images * net.profile.frozen_output_bytes}
        return Estimate({"cached": True}, 32 * images, [(ForwardPass(net, 1), images * share)], images, parts)

    def _rows(self, context: StageContext) -> Tensor:
        import torch

        data = context.shared_tensors("data")
        if not isinstance(self.images, int):
            return torch.cat([data[split] for split in SUBSETS[self.images]]).sort().values
        return sample_rows(data["fit"].cpu(), data["labels"].cpu(), self.images).to(context.device)

    def _extractor(self, context: StageContext, blocks: int) -> str:
        return fingerprint(
            [
                self.version,
                self.model_copy(
                    update={"model": replace(self.model, frozen=blocks), "images": 0, "part": (0, 1)}
                ).key_fields(),
                context.digests["backbone"],
                list(context.pixels.shape[1:]),
                list(map(source_digest, self.user_code())),
            ]
        )

    def _extract(
        self,
        context: StageContext,
        features: Features,
        index: FeatureIndex,
        rows: dict[bytes, int],
        per_shard: int,
    ) -> None:
        """Compute and store these images' features. A stage that is interrupted keeps its finished shards."""
        import torch

        from hdcnn_core.inference.fusion import fused

        group, images = context.compute.process_group, list(rows)
        with fused(self.load(context).backbone.front(self.model)):
            for start in range(0, len(images), per_shard):
                some = images[start : start + per_shard]
                wanted = features.rows.new_tensor([rows[image] for image in some])

                def compute(share: range, wanted: Tensor = wanted, start: int = start) -> list[Tensor]:
                    found = []
                    for batch in wanted[share.start : share.stop].split(REPORTED[context.device.type]):
                        found.append(features.read(self.copy_of, batch))
                        context.progress(
                            start + sum(map(len, found)) * len(wanted) // len(share), len(images)
                        )
                    return [torch.cat(found)]

                [computed] = group.gather_rows(len(some), compute)
                if not computed.isfinite().all():
                    raise DivergedError("the backbone's features are NaN or infinite; check its weights")
                group.run_on_main(lambda: index.add(some, computed.flatten(1).cpu().numpy()))  # noqa: B023


def sample_rows(rows: Tensor, labels: Tensor, count: int) -> Tensor:
    """Return about `count` of the rows, equally many per class. Too small a sample leaves out classes."""
    import torch

    shuffled = rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))]
    by_class = shuffled[labels[shuffled].argsort(stable=True)].split(labels[rows].bincount().tolist())
    classes = min(len(by_class), max(2, count // SAMPLED_PER_CLASS))
    chosen = (by_class[n * len(by_class) // classes] for n in range(classes))
    return torch.cat([some[: max(SAMPLED_PER_CLASS, count // classes)] for some in chosen])
