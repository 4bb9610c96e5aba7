"""What a worker keeps on its device from one stage to the next, and a stage's view of it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from hdcnn_core.backbones import backbone_of
from hdcnn_core.compression.components import load_component
from hdcnn_core.device import Compute
from hdcnn_core.inference.hdcnn import HDCNN
from hdcnn_core.models.nets import BaseNet, Component
from hdcnn_core.models.whitening import ZCA
from hdcnn_core.training.batches import CropWindow, Images, Views, ViewSpec
from hdcnn_core.training.loop import Progress
from hdcnn_core.training.pixels import Pixels, ShardedPixels
from hdcnn_core.user_code import import_unchanged
from sweeps.engine.checkpoints import Checkpoints
from sweeps.engine.shards import PIECES, ShardWriter, pieces
from sweeps.engine.store import Curves, Store
from sweeps.sources.backbone_code import expected_digest
from sweeps.stages.specs import NetSpec

Tensors = dict[str, Tensor]
Judge = Callable[[list[float], int], bool]
"""Told the validation error after each epoch so far, and the epochs in all, it says whether to go on."""


@dataclass(frozen=True)
class StageOutput:
    """What a stage gives back."""

    tensors: Tensors = field(default_factory=dict)
    result: dict[str, Any] = field(default_factory=dict)
    curves: Curves = field(default_factory=dict)
    parts: dict[str, Tensors] = field(default_factory=dict)
    stopped: str | None = None
    """Where it was stopped, if that was before its end."""


def as_file(tensors: Tensors) -> bytes:
    return (
        safetensors.torch.save({name: t.cpu().contiguous() for name, t in tensors.items()})
        if tensors
        else b""
    )


class WorkerCache:
    def __init__(self, store: Store, compute: Compute) -> None:
        self.store, self.compute = store, compute
        # Separate caches, so that a run of small files cannot push the data set off the device.
        self.data = lru_cache(maxsize=1)(self.load)
        self.pixels = lru_cache(maxsize=1)(self._pixels)
        self.file = lru_cache(maxsize=4)(self.load)

    def load(self, digest: str) -> Tensors:
        tensors = safetensors.torch.load(self.store.read(digest))
        return {name: tensor.to(self.compute.device) for name, tensor in tensors.items()}

    def _pixels(self, digest: str) -> Pixels:
        if "images" in (data := self.data(digest)):
            return data["images"]
        shards = pieces(data[PIECES])
        return ShardedPixels(
            tuple(data["shape"].tolist()),
            self.compute.device,
            int(data["a_shard"]),
            data["checks"].cpu().numpy(),
            lambda shard, *where: self.store.read_part(shards[shard], *where),
        ).resident_if_it_fits()


@dataclass(frozen=True)
class StageContext:
    """One request's input files, opened as the things they are. A number names that group's component."""

    bench: WorkerCache
    compute: Compute
    digests: dict[str, str]
    progress: Progress
    judge: Judge
    checkpoints: Checkpoints
    shelf: ShardWriter

    @property
    def numbered(self) -> list[int]:
        return sorted(int(name) for name in self.digests if name.isdigit())

    @property
    def pixels(self) -> Pixels:
        return self.bench.pixels(self.digests["data"])

    def in_pieces(self, name: str) -> Iterator[Tensors]:
        """A file that was small enough is its own one piece."""
        stored = self.tensors(name)
        return map(self.bench.load, pieces(stored[PIECES])) if PIECES in stored else iter([stored])

    def tensors(self, name: str) -> Tensors:
        cached = self.bench.data if name == "data" else self.bench.file
        return (self.bench.load if name.isdigit() else cached)(self.digests[name])

    def labels(self, split: str) -> Tensor:
        data = self.tensors("data")
        return data["labels"][data[split]]

    def images(self, spec: NetSpec, *splits: str) -> Images:
        data = self.tensors("data")
        rows = torch.cat([data[split] for split in splits])
        window = CropWindow.of(backbone_of(spec.model.backbone), self.pixels.shape[1:3])
        images = Images(self.pixels, rows, data["labels"][rows], window)
        return replace(images, preprocess=ZCA(**self.tensors("zca"))) if "zca" in self.digests else images

    def evaluated(
        self,
        run: Callable[[Iterator[Views]], Sequence[Tensor]],
        images: Images,
        viewing: ViewSpec,
        progress: Progress = lambda done, total: None,
    ) -> list[Tensor]:
        """What `run` makes of the views of the images, a row for each. A team shares them out."""

        def batches(share: range) -> Iterator[Views]:
            done = 0
            for views in images.slice(share.start, share.stop).views(viewing):
                yield views
                done += len(views[0])
                progress(done * len(images) // len(share), len(images))

        found = self.compute.process_group.gather_rows(len(images), lambda share: run(batches(share)))
        return [tensor.to(self.compute.device) for tensor in found]

    def untrained_net(self, spec: NetSpec, **options: Any) -> BaseNet:
        if spec.code:
            import_unchanged(spec.model.backbone, expected_digest(spec.code, self.bench.store))
        fit = self.images(spec, "fit")
        return self.compute.place(BaseNet(spec.model, int(fit.labels.max()) + 1, fit.window.size, **options))

    def base(self, spec: NetSpec) -> BaseNet:
        """A base net is stored at its backbone's own cut, so that one serves every cut."""
        base = self.untrained_net(spec)
        base.load_state_dict(self.tensors("base"))
        base.cut(spec.shared)
        return base.eval()

    def hdcnn(self, spec: NetSpec, resident: bool = False) -> HDCNN:
        base = self.base(spec)
        if resident:
            return HDCNN(base, {k: self.component(base, k) for k in self.numbered}, self.compute)
        return HDCNN(base, _OneAtATime(self, base), self.compute)

    def component(self, base: BaseNet, k: int) -> Component:
        return load_component(base, self.tensors(str(k)))


@dataclass
class _OneAtATime(Mapping[int, Component]):
    """Asking for a component reads it, and empties the one before."""

    inputs: StageContext
    base: BaseNet
    last: Component | None = None

    def __getitem__(self, k: int) -> Component:
        if self.last:
            self.last.to("meta")  # dropping it is not enough: some modules are held by reference cycles
        self.last = self.inputs.component(self.base, k)
        return self.last

    def __iter__(self) -> Iterator[int]:
        return iter(self.inputs.numbered)

    def __len__(self) -> int:
        return len(self.inputs.numbered)
