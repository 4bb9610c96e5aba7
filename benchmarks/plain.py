"""HD-CNN as a competent user would write it: float32, a DataLoader, and scikit-learn's KMeans for PQ.

The net, the optimiser, the clustering and the gate are the product's, so both sides do the same work.
"""

import copy
import itertools
import time
from collections import Counter
from contextlib import contextmanager, nullcontext

import numpy as np
import torch
from joblib import Parallel, delayed
from PIL import Image
from sklearn.cluster import KMeans
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from hdcnn_core.backbones import BACKBONES, Architecture
from hdcnn_core.inference import metrics
from hdcnn_core.inference.gate import Gate
from hdcnn_core.inference.gating import mix
from hdcnn_core.models import hierarchy
from hdcnn_core.models.nets import BaseNet, matrix_layers
from hdcnn_core.training.calibration import best_logit_scale, scale_logits
from hdcnn_core.training.optimizers import make_optimizers, set_lr


class Pictures(Dataset):
    """As torchvision's CIFAR100: decoded pixels in memory, transformed one image at a time."""

    def __init__(self, pixels, labels, crop, varied=True):
        self.pixels, self.labels = pixels, labels
        random = [transforms.RandomCrop(crop), transforms.RandomHorizontalFlip()]
        steps = random if varied else [transforms.CenterCrop(crop)]
        self.transform = transforms.Compose([*steps, transforms.PILToTensor()])

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        return self.transform(Image.fromarray(self.pixels[index])), self.labels[index]


def loader_workers(device):
    """None on a CPU, where they would take cores from the net. Without fork, each would copy the images."""
    return (
        {"num_workers": 8, "multiprocessing_context": "fork"} if torch.device(device).type == "cuda" else {}
    )


def epochs(net, pictures, schedule, device="cpu", frozen=lambda pixels: pixels):
    """Trains, and yields each epoch's last loss."""
    cuda = torch.device(device).type == "cuda"
    loader = DataLoader(
        pictures,
        schedule.batch_size,
        shuffle=True,
        persistent_workers=cuda,
        pin_memory=cuda,
        **loader_workers(device),
    )
    optimizers, steps = make_optimizers(net.to(device), schedule, torch.float32), itertools.count(0.5)
    for _ in range(int(schedule.epochs)):
        net.train()
        with torch.backends.cudnn.flags(enabled=True, benchmark=True):  # left on, it would reach our side
            for batch in loader:
                if len(batch[1]) == 1:  # batch norm needs two
                    continue
                pixels, labels = (part.to(device, non_blocking=True) for part in batch)
                set_lr(optimizers, schedule.rate(next(steps) / schedule.steps(len(pictures))))
                with torch.no_grad():
                    inputs = frozen(pixels)
                loss = nn.functional.cross_entropy(
                    net(inputs), labels, label_smoothing=schedule.label_smoothing
                )
                loss.backward()
                for optimizer in optimizers:
                    optimizer.step()
                    optimizer.zero_grad()
        net.eval()
        yield loss.item()


def every_component(model, groups, pixels, labels):
    """Equation 4 as it is written."""
    features = model.base.shared(pixels)
    coarse = model.base.rear(features).softmax(1)
    weights = torch.stack([coarse[:, group].sum(1) for group in groups], 1)
    weights = weights / weights.sum(1, keepdim=True)
    mixed = torch.zeros_like(coarse)
    for k, group in enumerate(groups):
        mixed[:, group] += weights[:, k, None] * model.fine[str(k)](features).softmax(1)
    drift = (model.target - weights.mean(0)).square().sum()
    return model.consistency / 2 * drift - mixed[range(len(mixed)), labels].log().mean()


def quantised(matrix, s, k):
    """A segment is too small for threads, so each core takes some of them."""
    found = Parallel(n_jobs=-1)(delayed(_rounded)(segment.numpy(), k) for segment in matrix.split(s, dim=1))
    return torch.from_numpy(np.hstack(found))


def _rounded(points, k):
    means = KMeans(k, random_state=0).fit(points)
    return means.cluster_centers_[means.labels_]


class Pipeline:
    """It notes the `seconds` of each phase, and its `work`: images trained on, or components handled."""

    def __init__(self, data, backbone):
        self.data, self.backbone = data, backbone
        self.crop, _ = BACKBONES[backbone].window(data["images"].shape[1:3])
        self.seconds, self.work = Counter(), Counter()

    def train_base(self, schedule):
        with self._timed("base", 1):
            torch.manual_seed(0)
            fit, held_out = self._pictures("fit"), self._pictures("held_out", varied=False)
            self.base = BaseNet(Architecture(self.backbone, True, 0), int(fit.labels.max()) + 1, self.crop)
            pixels = torch.tensor(fit.pixels).flatten(0, 2).float()
            self.base.normalize.mean, self.base.normalize.std = pixels.mean(0), pixels.std(0)
            list(epochs(self.base, fit, schedule))
            labels = torch.tensor(held_out.labels)
            scale = best_logit_scale(self._probabilities([], held_out)[0], labels)
            scale_logits(self.base.rear.classifier, scale)
            found = metrics.confusion(self._probabilities([], held_out)[0], labels)
            self.confusion, self.mean = (matrix.numpy() for matrix in found)

    def groups(self, K, gamma):
        own = hierarchy.disjoint_groups(self.confusion, self.mean, K, seed=0)
        return hierarchy.overlapping_groups(own, self.mean, gamma) if gamma else own

    def training_images(self, group):
        pictures = self._pictures("fit", "held_out")
        keep = np.isin(pictures.labels, group)
        return Pictures(pictures.pixels[keep], np.searchsorted(group, pictures.labels[keep]), self.crop)

    def component(self, group, schedule):
        with self._timed("fine", len(pictures := self.training_images(group))):
            component = self.base.rear.for_classes(group)
            list(epochs(component, pictures, schedule, frozen=self.base.shared))
        return component

    @torch.no_grad()
    def compressed(self, component, s, k):
        """As in the `fast` recipe, the codes are of what the coarse component's weights leave unexplained."""
        quantised(torch.randn(k, 8 * s), s, k)  # starting the processes is not timed
        with self._timed(f"PQ ({s}, {k})", 1):
            small = copy.deepcopy(component)
            for path, layer in matrix_layers(small).items():
                weight, origin = layer.weight.flatten(1), self.base.rear.get_submodule(path).weight.flatten(1)
                explained = origin * (weight * origin).sum() / origin.square().sum()
                layer.weight.copy_((explained + quantised(weight - explained, s, k)).view_as(layer.weight))
        return small

    def error(self, groups, components, beta, split):
        """`components` has those of the groups with more than one class."""
        pictures = self._pictures(split, varied=False)
        with self._timed("outputs", 1 + len(components)) if split == "validation" else nullcontext():
            coarse, *fine = self._probabilities(components.values(), pictures)
        by_group, gate = dict(zip(components, fine, strict=True)), Gate(groups, beta, mixture="by_class")
        mixture = mix(coarse, gate, lambda k, rows: by_group[k][rows])
        return metrics.error(mixture.probabilities, torch.tensor(pictures.labels))

    def _pictures(self, *splits, varied=True):
        rows = np.concatenate([self.data[split] for split in splits])
        return Pictures(self.data["images"][rows], self.data["labels"][rows], self.crop, varied)

    @torch.no_grad()
    def _probabilities(self, components, pictures):
        features = [self.base.shared(pixels) for pixels, _ in DataLoader(pictures, 128)]
        nets = [self.base.rear, *components]
        return [torch.cat([net(batch) for batch in features]).softmax(1) for net in nets]

    @contextmanager
    def _timed(self, phase, work):
        started = time.perf_counter()
        yield
        self.seconds[phase] += time.perf_counter() - started
        self.work[phase] += work
