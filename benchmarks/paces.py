"""Times the stages that follow the base net, each beside the plain way.

Each round includes a graph's capture. Only the first pays for cuDNN's planning, so read the range too.
Each net has nine components and four groups per class, and the images are noise.
"""

import copy
from functools import partial

import torch
from plain import Pictures, epochs, every_component
from side_by_side import side_by_side
from stages import quantisation
from torch.utils.data import DataLoader

from hdcnn_core.backbones import BACKBONES, Architecture, backbone_of
from hdcnn_core.batches import Images, Window
from hdcnn_core.finetuning import Complete
from hdcnn_core.freezing import frozen
from hdcnn_core.inference import HDCNN
from hdcnn_core.nets import BaseNet
from hdcnn_core.schedule import Schedule
from hdcnn_core.training import supervised, train

CLASSES, K = 100, 9
NETS = {"nin": 32, "timm/resnet18.a1_in1k": 64}
"""Backbones, and the side of their images. Speed does not depend on the weights, so none are fetched."""
GROUPS = [[label for label in range(CLASSES) if (label - k) % K < 4] for k in range(K)]
SCHEDULE = Schedule(4, None, batch_size=256, lr=0.001, weight_decay=0.1)


class Paces:
    def __init__(self, compute, count, backbone, side):
        torch.manual_seed(0)
        self.compute, self.backbone = compute, backbone
        window = Window.of(backbone_of(backbone), (side, side))
        pixels = torch.randint(256, (count, side, side, 3), dtype=torch.uint8)
        labels = torch.randint(CLASSES, (count,))
        self.pictures = partial(Pictures, pixels.numpy(), labels.numpy(), window.size)
        self.images = Images(*(t.to(compute.device) for t in (pixels, torch.arange(count), labels)), window)
        net = BaseNet(Architecture(backbone, True, 0), CLASSES, window.size).eval()
        self.plain_base, self.base = copy.deepcopy(net).to(compute.device), compute.place(net)

    def compare(self, rounds):
        rows = {
            "a component, 4 epochs": (self.plain_fine, self.fine),
            "fine-tuning, 4 epochs": (partial(self.finetune, plainly=True), self.finetune),
            "outputs of all components": (self.plain_outputs, self.outputs),
        }
        if self.backbone not in BACKBONES:  # `training_loop.py` times those
            rows["the base net, 4 epochs"] = (self.plain_whole, self.whole)
        for name, sides in rows.items():
            side_by_side(f"{self.backbone}: {name}, {len(self.images):,} images", *sides, rounds)
        if self.backbone in BACKBONES:
            quantisation(self.base.rear, 2, 64, rounds)

    def plain_whole(self):
        list(epochs(copy.deepcopy(self.plain_base), self.pictures(), SCHEDULE, self.compute.device))

    def whole(self):
        net = copy.deepcopy(self.base)
        self._train(net, supervised([net], SCHEDULE))

    def plain_fine(self):
        component = copy.deepcopy(self.plain_base.rear)
        list(epochs(component, self.pictures(), SCHEDULE, self.compute.device, self.plain_base.shared))

    def fine(self):
        component = copy.deepcopy(self.base.rear)
        with frozen(self.base.trunk):
            self._train(component, supervised([component], SCHEDULE, self.base.shared))

    def finetune(self, plainly=False):
        """Plainly, every component runs on every image, in the same loop and precision, with no graph."""
        counts = torch.ones(CLASSES, device=self.compute.device)
        model = Complete(copy.deepcopy(self.base), components_of(self.base), GROUPS, counts, 20)
        self._train(model, partial(every_component, model, GROUPS) if plainly else model, not plainly)

    @torch.no_grad()
    def plain_outputs(self):
        nets, found = [self.plain_base.rear, *components_of(self.plain_base).values()], []
        workers = 8 * (self.compute.device.type == "cuda")
        for pixels, _ in DataLoader(self.pictures(varied=False), 1024, num_workers=workers):
            features = self.plain_base.shared(pixels.to(self.compute.device))
            found.append(torch.cat([net(features).softmax(1) for net in nets], dim=1))
        return torch.cat(found).cpu()

    def outputs(self):
        model = HDCNN(self.base, components_of(self.base), self.compute)
        return torch.cat(model.outputs(self.images.views(1)), dim=1).cpu()

    def _train(self, module, loss, fixed_shapes=True):
        static = fixed_shapes and self.backbone in BACKBONES  # as in a sweep
        list(train(module, loss, self.images, SCHEDULE, self.compute, mirror=True, seed=0, static=static))


def components_of(base):
    return {k: base.rear.narrowed(group) for k, group in enumerate(GROUPS)}
