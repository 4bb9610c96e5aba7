"""Checks each stage's arithmetic on CUDA against the CPU, and times it. It needs only `hdcnn_core`.

python benchmarks/gpu.py [--cifar100 SOURCE]
"""

import argparse
import copy
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import torch
from paces import Paces
from training_loop import compare

from hdcnn_core.backbones import BACKBONES, Architecture
from hdcnn_core.compression.components import compress, load_component
from hdcnn_core.data import open_source
from hdcnn_core.data.prepare import Options, prepare_subset
from hdcnn_core.device import Compute
from hdcnn_core.inference import metrics
from hdcnn_core.inference.fusion import fused
from hdcnn_core.inference.gate import Gate
from hdcnn_core.inference.hdcnn import HDCNN
from hdcnn_core.models.initialization import initialize
from hdcnn_core.models.nets import BaseNet
from hdcnn_core.models.whitening import ZCA
from hdcnn_core.training.batches import CropWindow, Images
from hdcnn_core.training.finetuning import FinetuningLoss
from hdcnn_core.training.loop import supervised_loss, train
from hdcnn_core.training.schedule import Augmentation, Schedule

CPU = Compute(torch.device("cpu"), torch.float32)
GROUPS = [[0, 1, 2, 3, 4, 5], [4, 5, 6, 7, 8, 9]]
VARIED = Augmentation(alternate=True, scale=1.2, cutout=0.25, rotate=10, vertical=True)
TOLERANCE = {torch.float32: 0.05, torch.bfloat16: 0.25}
"""Of a result's length. The results of training are the changes in the weights, not the weights."""


def splits_of(source, backbone, device):
    with tempfile.TemporaryDirectory() as cache:
        found = open_source(source, Path(cache))
        shelf = SimpleNamespace(room=lambda: float("inf"), clear=lambda: None)
        arrays = prepare_subset(found, range(len(found.classes)), shelf, Options()).arrays
    data = {name: torch.tensor(array, device=device) for name, array in arrays.items()}
    window = CropWindow.of(BACKBONES[backbone], data["images"].shape[1:3])

    def images(*splits):
        rows = torch.cat([data[split] for split in splits])
        return Images(data["images"], rows, data["labels"][rows], window)

    return images


def stages(compute, start):
    """Each stage's result, from the same trained net."""
    images = splits_of("digits", "tiny", compute.device)
    fit, validation = images("fit"), images("validation")
    base = compute.place(copy.deepcopy(start))
    fine = {k: base.rear.for_classes(group) for k, group in enumerate(GROUPS)}

    def learned(module, loss, data, optimizer="sgd", **options):
        before = torch.cat([weight.detach().flatten() for weight in module.parameters()])
        schedule = Schedule(1, 8, 256, lr=0.01, weight_decay=0.01, optimizer=optimizer)
        loss = loss or supervised_loss([module], schedule, options.pop("frozen", None))
        list(train(module, loss, data, schedule, compute, mirror=True, seed=0, **options))
        return torch.cat([weight.detach().flatten() for weight in module.parameters()]) - before

    yield "zca", ZCA.fit([fit.pixels])(validation.pixels)
    yield "base, SGD", learned(copy.deepcopy(base), None, fit, augmentation=VARIED, static=True)
    yield "base, Muon", learned(copy.deepcopy(base), None, fit, "muon", augmentation=VARIED, static=True)
    group = fit.of_classes(GROUPS[0])
    with fused(base.trunk):
        change = learned(
            copy.deepcopy(fine[0]), None, group, frozen=base.shared, augmentation=VARIED, static=True
        )
    yield "fine", change
    complete = copy.deepcopy(FinetuningLoss(base, fine, GROUPS, fit.labels.bincount(), 20))
    yield "finetune", learned(complete, complete, fit, augmentation=VARIED)
    model = HDCNN(base, fine, compute)
    yield "confusion", metrics.confusion(model.outputs(validation.views(1))[0], validation.labels)[1]
    yield "outputs, 10 views", torch.cat(model.outputs(validation.views(10)), dim=1)
    yield "outputs, dense", torch.cat(model.outputs(validation.views((1, 1.5))), dim=1)
    yield (
        "score and test",
        model.predict(validation.views(1), Gate(GROUPS, 2, 0.99, "by_class")).probabilities,
    )
    options = {"delta": False, "shared_centres": False, "int8": False, "seed": 0}
    small = {
        k: load_component(base, compress(c.state_dict(), base, (2, 32), {}, **options))
        for k, c in fine.items()
    }
    yield "compress", torch.cat(replace(model, fine=small).outputs(validation.views(1))[1:], dim=1)


def agrees_with_the_cpu(best):
    torch.manual_seed(0)
    fit = splits_of("digits", "tiny", CPU.device)("fit")
    start = CPU.place(BaseNet(Architecture("tiny", True, 0), 10, fit.window.size))
    initialize(start, fit, None, {}, standardize=True)
    schedule = Schedule(2, None, 128, 0.016, 0.1, label_smoothing=0.2)
    list(train(start, supervised_loss([start], schedule), fit, schedule, CPU, mirror=False, seed=0))
    torch.backends.cudnn.allow_tf32 = False  # or float32 would have ten bits in its convolutions
    expected, agrees = dict(stages(CPU, start)), True
    for dtype in (torch.float32, best.dtype):
        for name, found in stages(replace(best, dtype=dtype), start):
            gap = float((found.cpu() - expected[name]).norm() / expected[name].norm())
            agrees &= (good := gap <= TOLERANCE[dtype])
            print(f"{name:20} {dtype!s:15} differs by {gap:.4f}{'' if good else '  WRONG'}")
    torch.backends.cudnn.allow_tf32 = True
    return agrees


def cifar100(source, compute, epochs):
    """The base net of `cifar100-best`. The time includes choosing cuDNN's algorithms and the capture."""
    images = splits_of(source, "compact", compute.device)
    for seed in range(3):
        torch.manual_seed(seed)
        started, fit = time.perf_counter(), images("fit", "held_out")
        net = compute.place(BaseNet(Architecture("compact", True, 0, 1.25), 100, fit.window.size))
        initialize(net, fit, None, {}, standardize=True)
        schedule = Schedule(epochs, None, 256, 0.02, 0.1, label_smoothing=0.2)
        options = {"mirror": True, "seed": seed, "variation": Augmentation(alternate=True, cutout=0.25)}
        list(train(net, supervised_loss([net], schedule), fit, schedule, compute, static=True, **options))
        line = f"CIFAR-100, seed {seed}: {time.perf_counter() - started:.1f} s of training"
        for split in ("validation", "test"):
            [found] = HDCNN(net, {}, compute).outputs(images(split).views(1))
            line += f", {split} error {metrics.error(found, images(split).labels):.2f}%"
        print(line)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cifar100", metavar="SOURCE", help="train on this copy of CIFAR-100 too")
    parser.add_argument("--epochs", type=int, default=32)
    parser.add_argument("--images", type=int, default=20_000, help="for the stages after the base net")
    parser.add_argument("--backbones", nargs="*", default=["nin", "cnn1", "cnn2", "cnn3"])
    options, compute = parser.parse_args(), Compute.best()
    print(f"{compute.describe()}, torch {torch.__version__}")
    if options.cifar100:  # first, so that it pays for all that CUDA loads on first use
        cifar100(options.cifar100, compute, options.epochs)
    agrees = agrees_with_the_cpu(compute)
    Paces(compute, options.images).compare(rounds=3)
    for backbone in options.backbones:
        compare(backbone, steps=150, rounds=3)
    sys.exit(not agrees)


if __name__ == "__main__":
    main()
