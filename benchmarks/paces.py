"""Times the stages that follow the base net, each beside the plain way.

Each round includes a graph's capture. Only the first pays for cuDNN's planning, so read the range too.
The net is `nin`, with nine components and four groups a class, and the images are noise.
"""

import copy
from functools import partial

import torch
from plain import Pictures, epochs, every_component, loader_workers
from side_by_side import side_by_side
from stages import quantisation
from torch.utils.data import DataLoader

from hdcnn_core.backbones import BACKBONES, Architecture
from hdcnn_core.inference.fusion import fused
from hdcnn_core.inference.hdcnn import HDCNN
from hdcnn_core.models.nets import BaseNet
from hdcnn_core.training.batches import CropWindow, Images
from hdcnn_core.training.finetuning import FinetuningLoss
from hdcnn_core.training.loop import supervised_loss, train
from hdcnn_core.training.schedule import Schedule

CLASSES, SIDE, K = 100, 32, 9
GROUPS = [[label for label in range(CLASSES) if (label - k) % K < 4] for k in range(K)]


class Paces:
    def __init__(self, compute, count):
        torch.manual_seed(0)
        self.compute, window = compute, CropWindow.of(BACKBONES["nin"], (SIDE, SIDE))
        pixels = torch.randint(256, (count, SIDE, SIDE, 3), dtype=torch.uint8)
        labels = torch.randint(CLASSES, (count,))
        self.pictures = partial(Pictures, pixels.numpy(), labels.numpy(), window.size)
        self.images = Images(*(t.to(compute.device) for t in (pixels, torch.arange(count), labels)), window)
        net = BaseNet(Architecture("nin", True, 0), CLASSES, window.size).eval()
        self.plain_base, self.base = copy.deepcopy(net).to(compute.device), compute.place(net)

    def compare(self, rounds):
        for name, sides in {
            "a component, 4 epochs": (self.plain_fine, self.fine),
            "fine-tuning, 1 epoch": (partial(self.finetune, plainly=True), self.finetune),
            "outputs of all components": (self.plain_outputs, self.outputs),
        }.items():
            side_by_side(f"{name}, {len(self.images):,} images", *sides, rounds)
        quantisation(self.base.rear, 2, 64, rounds)

    def plain_fine(self):
        component, schedule = copy.deepcopy(self.plain_base.rear), schedule_of(4)
        list(epochs(component, self.pictures(), schedule, self.compute.device, self.plain_base.shared))

    def fine(self):
        component, schedule = copy.deepcopy(self.base.rear), schedule_of(4)
        with fused(self.base.trunk):
            self._train(
                component, supervised_loss([component], schedule, self.base.shared), schedule, static=True
            )

    def finetune(self, plainly=False):
        """Plainly, every component runs on every image, in the same loop and precision."""
        counts = torch.ones(CLASSES, device=self.compute.device)
        model = FinetuningLoss(copy.deepcopy(self.base), components_of(self.base), GROUPS, counts, 20)
        self._train(model, partial(every_component, model, GROUPS) if plainly else model, schedule_of(1))

    @torch.no_grad()
    def plain_outputs(self):
        nets, found = [self.plain_base.rear, *components_of(self.plain_base).values()], []
        workers = loader_workers(self.compute.device)
        for pixels, _ in DataLoader(self.pictures(varied=False), 1024, **workers):
            features = self.plain_base.shared(pixels.to(self.compute.device))
            found.append(torch.cat([net(features).softmax(1) for net in nets], dim=1))
        return torch.cat(found).cpu()

    def outputs(self):
        model = HDCNN(self.base, components_of(self.base), self.compute)
        return torch.cat(model.outputs(self.images.views(1)), dim=1).cpu()

    def _train(self, module, loss, schedule, **options):
        list(train(module, loss, self.images, schedule, self.compute, mirror=True, seed=0, **options))


def schedule_of(count):
    return Schedule(count, None, batch_size=256, lr=0.001, weight_decay=0.1)


def components_of(base):
    return {k: base.rear.for_classes(group) for k, group in enumerate(GROUPS)}
