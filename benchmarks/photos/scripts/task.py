"""What the three scripts share: their arguments, images, clock and result.

The scripts run in the rivals' virtualenvs, so they import nothing of the project and must suit Python 3.11.
"""

import argparse
import json
import os
import time
from importlib.metadata import version
from pathlib import Path

import timm
import torch

MIN_TRAINING_SHARE = 0.25
"""A rival trains for this share of its time even if start-up and prediction alone take all of it."""


class Task:
    def __init__(self):
        parser = argparse.ArgumentParser()
        parser.add_argument("images", type=Path, help="the folder with train/CLASS and test/CLASS")
        parser.add_argument("backbone", help="a timm model")
        parser.add_argument("--size", type=int, required=True)
        parser.add_argument("--started", type=float, default=time.time(), help="seconds since the epoch")
        parser.add_argument("--seconds", type=float, help="the time allowed, from --started")
        parser.add_argument("--variant", choices=("default", "medium", "winner"), default="default")
        parser.parse_args(namespace=self)
        self.train, self.test = (sorted(self.images.glob(f"{split}/*/*")) for split in ("train", "test"))
        self.cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        torch.set_num_threads(self.cores)

    def size_argument(self):
        """Return what timm needs to build the backbone at this size. Only a fixed-size net needs any."""
        fixed = timm.get_pretrained_cfg(self.backbone).fixed_input_size
        return {"img_size": self.size} if fixed else {}

    def training_seconds(self, net, predictions):
        """Return the time left for training, if the net must predict this many images afterwards."""
        batch = torch.rand(8, 3, self.size, self.size, device=next(net.parameters()).device)
        with torch.no_grad():
            net.eval()(batch).cpu()  # the first call is slower
            before = time.time()
            net(batch).cpu()
        reserve = (time.time() - before) / len(batch) * predictions
        return max(self.started + self.seconds - time.time() - reserve, MIN_TRAINING_SHARE * self.seconds)

    def report(self, predicted, library, note):
        """Write result.json. `predicted` has a class name for each test image."""
        wrong = sum(str(name) != label(file) for name, file in zip(predicted, self.test, strict=True))
        result = {
            "test_error": 100 * wrong / len(self.test),
            "test_images": len(self.test),
            "note": note,
            "versions": {name: version(name) for name in (library, "torch", "timm")},
            "threads": torch.get_num_threads(),
        }
        Path("result.json").write_text(json.dumps(result))


def label(file):
    return file.parent.name
