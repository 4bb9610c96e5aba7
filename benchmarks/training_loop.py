"""Times the training loop beside a plain float32 DataLoader loop, on the same net, optimiser and images.

Each round runs the loops in turn. Start-up and a warm-up epoch are not timed.
"""

import argparse
import time

import numpy as np
import torch
from plain import Pictures, epochs
from processes import in_a_new_process
from side_by_side import spread

from hdcnn_core.backbones import BACKBONES, Architecture
from hdcnn_core.device import Compute
from hdcnn_core.models.nets import BaseNet
from hdcnn_core.training.batches import CropWindow, Images
from hdcnn_core.training.loop import supervised_loss, train
from hdcnn_core.training.schedule import Schedule

CLASSES, SIDE = 100, 32
SCHEDULE = Schedule(epochs=2, iterations=None, batch_size=128, lr=0.001, weight_decay=0.1)


def plain_epochs(net, pixels, labels, window, compute):
    return epochs(net, Pictures(pixels, labels, window.size), SCHEDULE, compute.device)


def tuned_epochs(net, pixels, labels, window, compute):
    pixels, labels = torch.tensor(pixels, device=compute.device), torch.tensor(labels, device=compute.device)
    images = Images(pixels, torch.arange(len(labels), device=compute.device), labels, window)
    return train(
        compute.place(net),
        supervised_loss([net], SCHEDULE),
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
    window = CropWindow.of(BACKBONES[backbone], (SIDE, SIDE))
    net = BaseNet(Architecture(backbone, batch_norm=True, dropout=0), CLASSES, window.size)
    losses = loop(net, pixels, random.integers(CLASSES, size=count), window, Compute.best())
    next(losses)
    started = time.perf_counter()
    next(losses)
    return count / (time.perf_counter() - started)


def compare(backbone, steps, rounds, workers_environment=None):
    """With a worker's environment, as a CPU needs, each loop runs in a new process.

    The plain loop then runs with it too, which shows how much of the gain is the allocator's.
    """
    sides = {"ours": (tuned_epochs, workers_environment), "plain": (plain_epochs, {})}
    if workers_environment:
        sides["plain, in a worker's environment"] = (plain_epochs, workers_environment)

    def measure(loop, environment):
        work = (loop, backbone, steps * SCHEDULE.batch_size)
        if workers_environment:
            return in_a_new_process(images_a_second, *work, environment=environment)
        return images_a_second(*work)

    found = [[measure(*side) for side in sides.values()] for _ in range(rounds)]
    paces = dict(zip(sides, zip(*found, strict=True), strict=True))
    ours = paces.pop("ours")
    print(f"{backbone}, {Compute.best().describe()}: {spread(ours, 0)} images a second")
    for name, theirs in paces.items():
        ratios = [fast / slow for fast, slow in zip(ours, theirs, strict=True)]
        print(f"  {spread(ratios)} times as fast as {spread(theirs, 0)}: {name}")


def main():
    from ray_jobs.cluster.connection import WORKER_ENVIRONMENT  # `gpu.py` must not need Ray

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backbones", nargs="+", choices=BACKBONES, default=["nin", "cnn1", "cnn2", "cnn3"])
    parser.add_argument("--steps", type=int, default=6)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for backbone in options.backbones:
        compare(backbone, options.steps, options.rounds, WORKER_ENVIRONMENT)


if __name__ == "__main__":
    main()
