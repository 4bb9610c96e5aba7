"""What a worker keeps on its device from one stage to the next, and a stage's view of it."""

from dataclasses import dataclass
from functools import lru_cache

import safetensors.torch
import torch
from torch import Tensor

from hdcnn_core.backbones import BACKBONES
from hdcnn_core.batches import Images, Window
from hdcnn_core.device import Compute
from hdcnn_core.inference import HDCNN
from hdcnn_core.nets import BaseNet, Component
from hdcnn_core.quantization import load_state
from hdcnn_core.training import Progress
from sweeps.settings import Model
from sweeps.store import Store

Tensors = dict[str, Tensor]


class Workbench:
    def __init__(self, store: Store, compute: Compute) -> None:
        self.store, self.compute = store, compute
        # Separate caches, so that a run of small files cannot push the data set off the device.
        self.data = lru_cache(maxsize=1)(self._load)
        self.file = lru_cache(maxsize=4)(self._load)

    def _load(self, digest: str) -> Tensors:
        tensors = safetensors.torch.load(self.store.read(digest))
        return {name: tensor.to(self.compute.device) for name, tensor in tensors.items()}


@dataclass(frozen=True)
class Inputs:
    """One request's input files, opened as the things they are."""

    bench: Workbench
    digests: dict[str, str]
    progress: Progress

    @property
    def compute(self) -> Compute:
        return self.bench.compute

    def tensors(self, name: str) -> Tensors:
        return (self.bench.data if name == "data" else self.bench.file)(self.digests[name])

    def labels(self, split: str) -> Tensor:
        data = self.tensors("data")
        return data["labels"][data[split]]

    def images(self, model: Model, *splits: str) -> Images:
        data = self.tensors("data")
        rows = torch.cat([data[split] for split in splits])
        window = Window.of(BACKBONES[model.backbone], data["images"].shape[1:3])
        return Images(data["images"], rows, data["labels"][rows], window)

    def untrained_net(self, model: Model) -> BaseNet:
        classes = int(self.labels("fit").max()) + 1
        return self.compute.place(
            BaseNet(BACKBONES[model.backbone], classes, model.batch_norm, model.dropout)
        )

    def hdcnn(self, model: Model) -> HDCNN:
        """The input `base`, with whichever fine components are inputs, each named by its group's index."""
        base = self.untrained_net(model).eval()
        load_state(base, self.tensors("base"))
        indices = sorted(int(name) for name in self.digests if name.isdigit())
        return HDCNN(base, {k: self._component(base, self.tensors(str(k))) for k in indices}, self.compute)

    def _component(self, base: BaseNet, state: Tensors) -> Component:
        component = base.rear.narrowed(range(len(state["classifier.bias"])))
        load_state(component, state)
        return component
