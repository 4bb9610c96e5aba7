"""Times the training loop beside a plain float32 DataLoader loop, on the same net, optimiser and images.

Each round runs both, one after the other, each in a new process. Start-up and a warm-up pass are not timed.
"""

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
import torch
from PIL import Image
from side_by_side import spread
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from hdcnn_core.backbones import BACKBONES, Architecture
from hdcnn_core.batches import Images, Window
from hdcnn_core.device import Compute
from hdcnn_core.nets import BaseNet
from hdcnn_core.optimizers import make_optimizers
from hdcnn_core.schedule import Schedule
from hdcnn_core.training import supervised, train

CLASSES, SIDE = 100, 32
SCHEDULE = Schedule(epochs=2, iterations=None, batch_size=128, lr=0.001, weight_decay=0.1)


class Pictures(Dataset):
    """As torchvision's CIFAR100: decoded pixels in memory, transformed one image at a time."""

    def __init__(self, pixels, labels, crop):
        self.pixels, self.labels = pixels, labels
        steps = [transforms.RandomCrop(crop), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
        self.transform = transforms.Compose(steps)

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        return self.transform(Image.fromarray(self.pixels[index])), self.labels[index]


def plain_epochs(net, pixels, labels, window, compute):
    net.to(compute.device)
    cuda = compute.device.type == "cuda"
    torch.backends.cudnn.benchmark = True
    workers = 8 if cuda else 0  # on a CPU they would take cores from the net
    pictures = Pictures(pixels, labels, window.size)
    loader = DataLoader(
        pictures,
        SCHEDULE.batch_size,
        shuffle=True,
        num_workers=workers,
        persistent_workers=cuda,
        pin_memory=cuda,
    )
    optimizers = make_optimizers(net, SCHEDULE, torch.float32)
    for _ in range(2):
        for inputs, targets in loader:
            inputs, targets = (part.to(compute.device, non_blocking=True) for part in (inputs, targets))
            loss = torch.nn.functional.cross_entropy(net(inputs), targets)
            loss.backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()
        yield loss.item()


def tuned_epochs(net, pixels, labels, window, compute):
    pixels, labels = torch.tensor(pixels, device=compute.device), torch.tensor(labels, device=compute.device)
    images = Images(pixels, torch.arange(len(labels), device=compute.device), labels, window)
    return train(
        compute.place(net),
        supervised([net], SCHEDULE),
        images,
        SCHEDULE,
        compute,
        mirror=True,
        seed=0,
        static=True,
    )


def images_a_second(loop, backbone, count):
    """Speed does not depend on what the images show, so they are noise of CIFAR-100's shape."""
    random = np.random.default_rng(0)
    pixels = random.integers(256, size=(count, SIDE, SIDE, 3), dtype=np.uint8)
    window = Window.of(BACKBONES[backbone], (SIDE, SIDE))
    net = BaseNet(Architecture(backbone, batch_norm=True, dropout=0), CLASSES, window.size)
    epochs = loop(net, pixels, random.integers(CLASSES, size=count), window, Compute.best())
    next(epochs)
    started = time.perf_counter()
    next(epochs)
    return count / (time.perf_counter() - started)


def compare(backbone, steps, rounds, isolated=True):
    """On a CPU each loop needs a new process, or it would find the memory that the other has freed."""
    print(f"{backbone}: {Compute.best().describe()}, torch {torch.__version__}")

    def measure(loop):
        spawned = partial(ProcessPoolExecutor, mp_context=multiprocessing.get_context("spawn"))
        with (spawned if isolated else ThreadPoolExecutor)(1) as runner:
            return runner.submit(images_a_second, loop, backbone, steps * SCHEDULE.batch_size).result()

    rounds = [(measure(plain_epochs), measure(tuned_epochs)) for _ in range(rounds)]
    plain, tuned = zip(*rounds, strict=True)
    for name, values, digits in [
        ("plain, images/s", plain, 0),
        ("tuned, images/s", tuned, 0),
        ("ratio", [fast / slow for slow, fast in rounds], 2),
    ]:
        print(f"{name:16} {spread(values, digits)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backbone", choices=BACKBONES, default="nin")
    parser.add_argument("--steps", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=5)
    compare(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
