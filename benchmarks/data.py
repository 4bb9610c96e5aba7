"""Measures data at scale. Each part makes its own stand-in images in a temporary folder.

python benchmarks/data.py crops     # streamed 224-pixel crops, beside ImageFolder and DataLoader
python benchmarks/data.py memory    # peak memory of a streamed epoch, at 20,000 and 200,000 images
python benchmarks/data.py classes   # peak memory of a 1,000-class, K = 89 sweep
"""

import argparse
import os
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
from patterns import write_tar
from PIL import Image
from processes import hdsweep, in_a_new_process
from side_by_side import spread

from sweeps.config.sweep import Sweep
from sweeps.engine.home import Home
from sweeps.sources.data import open_subsets

BATCH = 64


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


def prepared(source, size, home):
    sweep = Sweep.parse({"name": "bench", "data": {"source": str(source), "size": size}})
    artifact, _ = open_subsets(sweep, home)[0].prepared(home.store("bench"))
    return artifact, peak_megabytes()


def streamed_epoch(digest, crop, home):
    """Images a second, as floats on their way into a net; and the peak memory."""
    import torch

    from hdcnn_core.device import Compute
    from hdcnn_core.models.nets import Normalize
    from hdcnn_core.training import pixels
    from hdcnn_core.training.batches import CropWindow, Images
    from hdcnn_core.training.schedule import Augmentation
    from sweeps.engine.context import WorkerCache

    pixels.RESIDENT_CPU_BYTES = 0  # these sets would fit
    bench = WorkerCache(home.store("bench"), Compute(torch.device("cpu"), torch.float32))
    labels, streamed = bench.data(digest)["labels"], bench.pixels(digest)
    window = CropWindow((crop, crop), ((streamed.shape[1] - crop) // 2,) * 2)
    batches = Images(streamed, torch.arange(len(labels)), labels, window).training_batches(
        BATCH, True, Augmentation(), torch.Generator()
    )
    normalize, started = Normalize(), time.perf_counter()
    for _ in range(len(labels) // BATCH):
        normalize(next(batches)[0])
    return len(labels) // BATCH * BATCH / (time.perf_counter() - started), peak_megabytes()


def image_folder_epoch(folder):
    from torch.utils.data import DataLoader
    from torchvision import datasets, transforms

    steps = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
    steps.append(transforms.Normalize([0.5] * 3, [0.25] * 3))
    images = datasets.ImageFolder(folder, transforms.Compose(steps))
    workers = {"num_workers": os.cpu_count(), "persistent_workers": True, "multiprocessing_context": "fork"}
    loader = DataLoader(images, BATCH, shuffle=True, **workers)
    next(iter(loader))  # starts the workers
    started = time.perf_counter()
    return sum(len(labels) for _, labels in loader) / (time.perf_counter() - started)


def crops(folder):
    from sklearn.datasets import load_sample_images

    random, photos = np.random.default_rng(0), load_sample_images().images
    for number in range(2560):  # ImageNet's usual size, cut from two real photographs
        top, left = random.integers(52), random.integers(140)
        (path := folder / "photos" / str(number % 2) / f"{number}.jpg").parent.mkdir(
            exist_ok=True, parents=True
        )
        Image.fromarray(photos[number % 2][top : top + 375, left : left + 500]).save(path, quality=95)
    data, _ = prepared(folder / "photos", 256, home := Home.open(folder / "home"))
    print(f"prepared once, at {data.images / data.seconds:.0f} images/s")
    rounds = [
        (
            in_a_new_process(image_folder_epoch, folder / "photos"),
            in_a_new_process(streamed_epoch, data.digest, 224, home)[0],
        )
        for _ in range(3)
    ]
    theirs, ours = zip(*rounds, strict=True)
    for name, values in {
        "ImageFolder": theirs,
        "streamed": ours,
        "ratio": [b / a for a, b in rounds],
    }.items():
        print(f"{name:12} {spread(values, 1)}")


def memory(folder):
    home = Home.open(folder / "home")
    for count in (20_000, 200_000):
        write_tar(folder / f"{count}.tar", count, 100, 72)
        data, preparing = in_a_new_process(prepared, folder / f"{count}.tar", None, home)
        _, streaming = in_a_new_process(streamed_epoch, data.digest, 64, home)
        stored = sum(part.size for part in data.parts.values()) / 1e6
        print(
            f"{count:,} images, {stored:,.0f} MB: {streaming:.0f} MB streaming, {preparing:.0f} MB preparing"
        )


def classes(folder):
    write_tar(folder / "data.tar", 60_000, 1000, 8)
    (folder / "wide.yaml").write_text("""
        data: {source: data.tar}
        model: {backbone: tiny}
        base: {epochs: 2}
        hierarchy: {K: 89, gamma: 5, max_size: 200}
        fine: {iterations: 10}
        space: {gating.beta: [1, 8]}
    """)
    peak = hdsweep("run", "wide.yaml", "--home", "home", folder=folder, weighed=True).peak_bytes
    print(f"peak over all its processes, Ray's too: {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (crops, memory, classes)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    with tempfile.TemporaryDirectory() as scratch:
        parts[parser.parse_args().part](Path(scratch))
