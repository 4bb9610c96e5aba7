"""An exported model, as `hdsweep predict` runs it, beside plain float32 PyTorch running every component.

    python benchmarks/predict.py MODEL... --home HOME [--images 512] [--rounds 3]

HOME is where the model was trained; the images are from its validation split, and are already decoded.
The sides take turns, so that a busy machine slows them alike.
"""

import argparse
import statistics
import time
from dataclasses import replace
from pathlib import Path

import torch

from hdcnn_core.batches import Images, Window
from hdcnn_core.deploy.loading import load_member, load_whitening
from hdcnn_core.deploy.package import Package
from hdcnn_core.deploy.predictor import Predictor
from hdcnn_core.device import Compute
from hdcnn_core.gating import mix
from hdcnn_core.pixels import batches_of
from sweeps.home import Home
from sweeps.stages.workbench import Workbench

BATCH = 256
SINGLES = 32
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
        window = Window(self.seen.crop, self.seen.reach)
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
    bench = Workbench(Home.open(home).store(), Compute(torch.device("cpu"), torch.float32))
    data = bench.data(digest)
    order = torch.randperm(len(data["validation"]), generator=torch.Generator().manual_seed(0))
    rows = data["validation"][order[:count]]
    return next(batches_of(bench.pixels(digest), rows, count)), data["labels"][rows]


def timed(side, pixels, batch):
    """Milliseconds an image, and the classes given."""
    started = time.perf_counter()
    guesses = torch.cat([side.probabilities(some).argmax(1) for some in pixels.split(batch)])
    return 1000 * (time.perf_counter() - started) / len(pixels), guesses


def compare(folder, given):
    package = Package.open(folder, given.trust_code)
    sides = {precision: Predictor.at(package, precision) for precision in given.precision}
    sides = {"plain": Plain(package, next(iter(sides.values())).compute.device), **sides}
    pixels, labels = validation_images(given.home, package.description.origin["data_digest"], given.images)
    print(f"{folder}: {Compute.best().describe()}")
    guesses = {}
    for batch, some in ((1, pixels[:SINGLES]), (BATCH, pixels)):
        times = {name: [] for name in sides}
        for side in sides.values():
            timed(side, some[: max(8, batch)], batch)
        for _ in range(given.rounds):
            for name, side in sides.items():
                ms, guesses[name] = timed(side, some, batch)
                times[name].append(ms)
        plain = times.pop("plain")
        for name, ours in times.items():
            ratios = [slow / fast for slow, fast in zip(plain, ours, strict=True)]
            print(
                f"  batch {batch:3}, {name:8}: {statistics.median(ours):6.2f} ms an image against "
                f"{statistics.median(plain):6.2f}, {statistics.median(ratios):.2f}× "
                f"({min(ratios):.2f} to {max(ratios):.2f} in {given.rounds} rounds)"
            )
    wrong = {name: 100.0 * (found != labels) for name, found in guesses.items()}
    plain = wrong.pop("plain")
    for name, ours in wrong.items():
        margin = 1.96 * (ours - plain).std() / len(labels) ** 0.5
        print(
            f"  error, {name:8}: {ours.mean():.2f}% against {plain.mean():.2f}% on {len(labels)} images, "
            f"{(ours - plain).mean():+.2f} ± {margin:.2f} (paired, 95%)"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", metavar="MODEL", nargs="+", type=Path)
    parser.add_argument("--home")
    parser.add_argument("--images", type=int, default=2 * BATCH)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--precision", nargs="+", default=["bfloat16", "int8"])
    parser.add_argument("--trust-code", action="store_true")
    arguments = parser.parse_args()
    for model in arguments.models:
        compare(model, arguments)
