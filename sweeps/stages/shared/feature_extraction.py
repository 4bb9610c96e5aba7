"""Runs the frozen layers on the images whose features are not stored yet."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from hdcnn_core.errors import DivergedError
from hdcnn_core.training.copies import Copy
from hdcnn_core.training.features import Features, image_ids
from sweeps.engine.context import StageContext
from sweeps.engine.feature_index import FeatureIndex, Locations
from sweeps.engine.stage import Tensors

SHARD_BYTES, SHARD_IMAGES = 2**26, 1024
REPORTED = {"cpu": 16, "cuda": 512}
"""The images between two reports of progress."""


@dataclass(frozen=True)
class Extraction:
    context: StageContext
    index: FeatureIndex
    features: Features
    copy: Copy
    row_bytes: int

    def run(self) -> tuple[Tensors, float]:
        """Return where each image's features are, and the seconds that computing the new ones took.

        A stage that is interrupted keeps the shards that it has finished.
        """
        ids = image_ids(self.context.pixels, self.features.rows)
        row_of = dict(zip(ids, self.features.rows.tolist(), strict=True))  # identical images count once
        missing = [
            image for image, shard in zip(row_of, self._locate(list(row_of)).shard, strict=True) if shard < 0
        ]
        started, per_shard = time.perf_counter(), max(1, min(SHARD_IMAGES, SHARD_BYTES // self.row_bytes))
        for start in range(0, len(missing), per_shard):
            images = missing[start : start + per_shard]
            rows, group = (
                self.features.rows.new_tensor([row_of[i] for i in images]),
                self.context.compute.process_group,
            )
            [computed] = group.gather_rows(len(rows), partial(self._compute, rows, start, len(missing)))
            if not computed.isfinite().all():
                raise DivergedError("the backbone's features are NaN or infinite; check its weights")
            group.run_on_main(partial(self.index.add, images, computed.flatten(1).contiguous().cpu().numpy()))
        seconds, found = time.perf_counter() - started, self._locate(list(row_of))
        if (found.shard < 0).any():
            raise OSError("some features were removed from the home while they were computed; run again")
        self.context.shards.files.extend(found.files)
        number = {image: n for n, image in enumerate(row_of)}
        each = [number[image] for image in ids]
        arrays = {"shard": found.shard[each], "place": found.place[each], "check": found.check[each]}
        return {
            name: torch.from_numpy(a) for name, a in (arrays | self.context.shards.listing()).items()
        }, seconds

    def _locate(self, images: Sequence[bytes]) -> Locations:
        return self.context.compute.process_group.run_on_main(
            partial(self.index.locate, images, self.row_bytes)
        )

    def _compute(self, rows: Tensor, before: int, total: int, share: range) -> list[Tensor]:
        found = []
        for batch in rows[share.start : share.stop].split(REPORTED[self.context.device.type]):
            found.append(self.features.read(self.copy, batch))
            self.context.progress(before + sum(map(len, found)) * len(rows) // len(share), total)
        return [torch.cat(found)]
