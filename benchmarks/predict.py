"""An exported model, as `hdsweep predict` runs it, beside plain float32 PyTorch running every component.

    python benchmarks/predict.py MODEL... --home HOME

HOME is where the model was trained; the images are from its validation split, and are already decoded.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from side_by_side import side_by_side

from hdcnn_core.deploy.loading import load_member, load_whitening
from hdcnn_core.deploy.package import Package
from hdcnn_core.deploy.predictor import Predictor
from hdcnn_core.device import Compute
from hdcnn_core.inference.gating import mix
from hdcnn_core.training.batches import CropWindow, Images
from hdcnn_core.training.pixels import batches_of
from sweeps.engine.context import WorkerCache
from sweeps.engine.home import Home

BATCH = 256
SINGLES = 64
"""Images a round at batch 1."""


class Plain:
    """The same weights, already decoded, in PyTorch's default layout. A pass takes at most 256 crops."""

    def __init__(self, package, device):
        self.compute, self.seen = Compute(device, torch.float32), package.description.preprocessing
        self.whitening = load_whitening(package, self.compute)
        self.members = [
            (load_member(package, member, self.compute), replace(member.gate, beta=None, confidence=None))
            for member in package.description.members
        ]
        for model, _ in self.members:
            for net in (model.base, *model.fine.values()):
                net.to(memory_format=torch.contiguous_format)

    @torch.no_grad()
    def probabilities(self, pixels):
        rows = torch.arange(len(pixels), device=self.compute.device)
        window = CropWindow(self.seen.crop, self.seen.reach)
        images = Images(pixels.to(rows.device), rows, rows, window, self.whitening)
        sizes = [torch.cat(parts) for parts in zip(*images.views(self.seen.views), strict=True)]
        return sum(self._mixed(model, gate, sizes) for model, gate in self.members).cpu()

    def _mixed(self, model, gate, sizes):
        nets = {"coarse": model.base.rear, **model.fine}
        means = dict.fromkeys(nets, 0)
        for views in sizes:
            found = {name: [] for name in nets}
            for crops in views.flatten(0, 1).contiguous().split(BATCH):
                features = model.base.shared(crops)
                for name, net in nets.items():
                    found[name].append(net(features).softmax(1))
            for name, parts in found.items():
                means[name] += torch.cat(parts).unflatten(0, views.shape[:2]).mean(1) / len(sizes)
        return mix(means["coarse"], gate, lambda k, rows: means[k][rows]).probabilities


def validation_images(home, digest, count):
    bench = WorkerCache(Home.open(home).store(), Compute(torch.device("cpu"), torch.float32))
    data = bench.data(digest)
    order = torch.randperm(len(data["validation"]), generator=torch.Generator().manual_seed(0))
    rows = data["validation"][order[:count]]
    return next(batches_of(bench.pixels(digest), rows, count)), data["labels"][rows]


def guesses(side, pixels, batch):
    return torch.cat([side.probabilities(some).argmax(1) for some in pixels.split(batch)])


def compare(folder, given):
    package = Package.open(folder, given.trust_code)
    ours = Predictor.at(package, given.precision)
    sides = Plain(package, ours.compute.device), ours
    digest = package.description.origin["data_digest"]
    pixels, labels = validation_images(given.home, digest, max(BATCH, given.checked))
    print(f"{folder}: {ours.compute.describe()}")
    for batch, some in ((1, pixels[:SINGLES]), (BATCH, pixels[:BATCH])):
        for side in sides:
            guesses(side, some[:32], batch)
        runs = (partial(guesses, side, some, batch) for side in sides)
        side_by_side(f"  {len(some)} images at batch {batch}", *runs, given.rounds)
    plain, wrong = (100.0 * (guesses(side, pixels, BATCH) != labels) for side in sides)
    margin = 1.96 * (wrong - plain).std() / len(labels) ** 0.5
    print(
        f"  error on {len(labels):,} images: {wrong.mean():.2f}% against {plain.mean():.2f}%, "
        f"{(wrong - plain).mean():+.2f} ± {margin:.2f} (paired, 95%)"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", metavar="MODEL", nargs="+", type=Path)
    parser.add_argument("--home")
    parser.add_argument("--checked", type=int, default=2500, help="images on which the errors are compared")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--precision", help="as in hdsweep predict")
    parser.add_argument("--trust-code", action="store_true")
    arguments = parser.parse_args()
    for model in arguments.models:
        compare(model, arguments)
