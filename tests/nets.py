"""Small nets and images for the tests of the core."""

import copy
from contextlib import contextmanager

import torch

from hdcnn_core.backbones import Architecture
from hdcnn_core.device import Compute
from hdcnn_core.models.nets import BaseNet
from hdcnn_core.training.batches import CropWindow, Images

FLOAT32 = Compute(torch.device("cpu"), torch.float32)
WHOLE = CropWindow((8, 8), (0, 0))


def net(backbone="tiny", classes=6, size=(8, 8), batch_norm=True, dropout=0, width=1):
    return BaseNet(Architecture(backbone, batch_norm, dropout, width), classes, size)


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def images(count, window=WHOLE, device="cpu"):
    labels = torch.arange(count) % 3
    noise = torch.randint(60, (count, 8, 8, 3), generator=seeded())
    pixels = (noise + 60 * labels.view(-1, 1, 1, 1)).to(device, torch.uint8)
    return Images(pixels, torch.arange(count, device=device), labels.to(device), window)


@contextmanager
def threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class EveryStep:
    def __init__(self, start=None):
        self.start, self.saved = start, []

    def load(self):
        return self.start

    def due(self):
        return True

    def save(self, state):
        self.saved.append(copy.deepcopy(state))
