"""Opens a stage's input files as images and nets, and trains and evaluates those."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from hdcnn_core.backbones import BACKBONES
from hdcnn_core.backbones.uninitialized import skipping_initialization
from hdcnn_core.compression.components import load_component
from hdcnn_core.inference.hdcnn import HDCNN
from hdcnn_core.models.frozen import PretrainedBackbone, backbone_alone, load_trained
from hdcnn_core.models.nets import BaseNet, Component, count_flops, count_parameters
from hdcnn_core.models.whitening import ZCA
from hdcnn_core.training.batches import CropWindow, Images, Views, ViewSpec
from hdcnn_core.training.features import Features
from hdcnn_core.training.finetuning import FinetuningLoss
from hdcnn_core.training.loop import Progress, require_finite, train
from hdcnn_core.training.steps import Loss
from hdcnn_core.user_code import import_unchanged
from sweeps.engine.context import StageContext
from sweeps.engine.stage import Curves, StageOutput, Tensors
from sweeps.sources.backbone_code import expected_digest
from sweeps.stages.shared.feature_loader import cached_features
from sweeps.stages.shared.net_stage import COUNTED, NetStage, TrainingStage


@dataclass(frozen=True)
class NetLoader:
    stage: NetStage
    context: StageContext
    whole: bool = False
    """Run frozen layers as part of the net, as it is deployed, and not from their cached output."""

    @property
    def component_numbers(self) -> list[int]:
        return sorted(int(name) for name in self.context.digests if name.isdigit())

    @property
    def window(self) -> CropWindow:
        return CropWindow.of(self.stage.model.layout, self.context.pixels.shape[1:3], self.stage.model.size)

    @property
    def backbone(self) -> PretrainedBackbone:
        """The backbone of a net that has frozen layers."""
        stage, context, size = self.stage, self.context, self.window.size
        key = backbone_alone(stage.model), stage.code, size, context.digests["backbone"]
        if key not in context.cache.backbones:
            self._import_code()
            with torch.random.fork_rng([]):  # a head must not depend on whether this was cached
                built = PretrainedBackbone(stage.model, size, context.tensors("backbone"))
            context.compute.place(built.net)
            context.cache.backbones[key] = built
        found: PretrainedBackbone = context.cache.backbones[key]
        return found

    def images(self, *splits: str) -> Images:
        """Return what the net takes: these splits' images, or their features."""
        context, rows = self.context, torch.cat(list(map(self.context.rows, splits)))
        if self.stage.model.frozen and not self.whole:
            return self.features(rows)
        images = Images(context.pixels, rows, context.shared_tensors("data")["labels"][rows], self.window)
        if "zca" in context.digests:
            return replace(images, preprocess=ZCA(**context.shared_tensors("zca")))
        return images

    def features(self, rows: Tensor) -> Features:
        context, layers = self.context, self.backbone.front(self.stage.model)

        def front(pixels: Tensor) -> Tensor:
            with torch.no_grad(), context.compute.autocast():
                return layers(pixels).float()  # type: ignore[no-any-return]

        labels = context.shared_tensors("data")["labels"][rows]
        copies = self.stage.training_copies if isinstance(self.stage, TrainingStage) else []
        cached = cached_features(context)
        return Features(context.pixels, rows, labels, self.window, front=front, cached=cached, copies=copies)

    def untrained_net(self, **options: Any) -> BaseNet:
        model, classes = self.stage.model, int(self.context.shared_tensors("data")["labels"].max()) + 1
        if model.frozen:
            return self.context.compute.place(self.backbone.with_head(model, classes, not self.whole))
        self._import_code()
        return self.context.compute.place(BaseNet(model, classes, self.window.size, **options))

    def base(self) -> BaseNet:
        """Load the base net. It is stored at its backbone's default cut, and one file serves every cut."""
        with skipping_initialization(self.stage.model.every_block):
            base = self.untrained_net()
        load_trained(base, self.context.shared_tensors("base"))
        base.cut(self.stage.shared)
        return base.eval()

    def component(self, base: BaseNet, k: int) -> Component:
        return load_component(base, self.context.tensors(str(k)))

    def hdcnn(self, resident: bool = False) -> HDCNN:
        """Load the model. Unless it is `resident`, only one component is in memory at a time."""
        base, compute = self.base(), self.context.compute
        if resident:
            return HDCNN(base, {k: self.component(base, k) for k in self.component_numbers}, compute)
        return HDCNN(base, _LazyComponents(self, base), compute)

    def evaluate(
        self,
        run: Callable[[Iterator[Views]], Sequence[Tensor]],
        images: Images,
        viewing: ViewSpec,
        progress: Progress = lambda done, total: None,
    ) -> list[Tensor]:
        """Return the outputs of `run` on the images' views, one row per image. The ranks split the images."""

        def batches(share: range) -> Iterator[Views]:
            done = 0
            for views in images.slice(share.start, share.stop).views(viewing):
                yield views
                done += len(views[0])
                progress(done * len(images) // len(share), len(images))

        found = self.context.compute.process_group.gather_rows(len(images), lambda share: run(batches(share)))
        return [tensor.to(self.context.device) for tensor in found]

    def probabilities(self, net: BaseNet, images: Images) -> Tensor:
        """Return a flat net's probabilities on the centre crops."""
        return self.evaluate(HDCNN(net, {}, self.context.compute).outputs, images, 1)[0]

    def train(self, module: nn.Module, loss: Loss, images: Images) -> Curves:
        """Train to the end, and return the curves."""
        for _ in self.epochs(module, loss, images):
            pass
        return self.context.checkpoints.curves

    def epochs(self, module: nn.Module, loss: Loss, images: Images) -> Iterator[int]:
        """Train, and yield each epoch's number after adding its loss to the checkpoints' curves."""
        stage, context = self.stage, self.context
        assert isinstance(stage, TrainingStage)
        for mean in train(
            module,
            loss,
            images,
            stage.training,
            context.compute,
            mirror=stage.flip,
            augmentation=stage.variation,
            seed=stage.seed,
            progress=context.progress,
            checkpointer=context.checkpoints,
            # Code from elsewhere may branch, and fine-tuning picks images for each component.
            static=stage.model.backbone in BACKBONES and not isinstance(module, FinetuningLoss),
        ):
            (losses := context.checkpoints.curves.setdefault("train_loss", [])).append(mean)
            yield len(losses)

    def _import_code(self) -> None:
        if code := self.stage.code:
            import_unchanged(self.stage.model.backbone, expected_digest(code, self.context.cache.store))


def trained_output(module: nn.Module, one_input: Tensor, curves: Curves) -> StageOutput:
    """Return a trained module's weights, with its parameters, operations and bytes as the result."""
    state = finite_state(module)
    costs = {
        "params": count_parameters(module),
        "flops": count_flops(module, one_input),
        "bytes": sum(tensor.nbytes for tensor in state.values()),
    }
    return StageOutput(state, costs | COUNTED, curves)


def finite_state(module: nn.Module) -> Tensors:
    return {name: require_finite(tensor, "a weight") for name, tensor in module.state_dict().items()}


@dataclass
class _LazyComponents(Mapping[int, Component]):
    """Reads a component when it is asked for, and frees the one before."""

    loader: NetLoader
    base: BaseNet
    last: Component | None = None

    def __getitem__(self, k: int) -> Component:
        if self.last:
            self.last.to("meta")  # dropping it is not enough: some modules are held by reference cycles
        self.last = self.loader.component(self.base, k)
        return self.last

    def __iter__(self) -> Iterator[int]:
        return iter(self.loader.component_numbers)

    def __len__(self) -> int:
        return len(self.loader.component_numbers)
