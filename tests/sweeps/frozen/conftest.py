"""A small backbone with random weights in place of pretrained ones, and a folder of digits."""

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from sklearn.datasets import load_digits

from sweeps.config.sweep import Sweep

BACKBONE = "timm/test_convnext"


def with_random_weights(backbone, folder, **options):
    """Return the `model` section of a timm backbone."""
    import timm

    torch.manual_seed(0)
    net = timm.create_model(backbone.removeprefix("timm/"), num_classes=0, **options)
    save_file(net.state_dict(), path := folder / "net.safetensors")
    return {"backbone": backbone, "pretrained": str(path), "size": 32}


@pytest.fixture(scope="session")
def pretrained(tmp_path_factory):
    return with_random_weights(BACKBONE, tmp_path_factory.mktemp("weights"), ls_init_value=0.5)


def write_digits(folder, per_class, classes=range(4), split="train", start=0):
    digits = load_digits()
    for label in classes:
        (folder / split / str(label)).mkdir(parents=True, exist_ok=True)
        for row in np.flatnonzero(digits.target == label)[start : start + per_class]:
            Image.fromarray((15 * digits.images[row]).astype(np.uint8)).save(
                folder / split / str(label) / f"{row}.png"
            )
    return folder


@pytest.fixture
def photos(tmp_path):
    """30 training and 10 test images in each of 4 classes."""
    return write_digits(write_digits(tmp_path / "photos", 30), 10, split="test", start=100)


@pytest.fixture
def frozen(pretrained, photos):
    """Makes a sweep of one flat net on the frozen backbone, with no cross-validation."""

    def sweep(model=(), **fields):
        usual = {
            "name": "small",
            "data": {"source": str(photos)},
            "model": pretrained | {"frozen": True} | dict(model),
            "augment": {"flip": True},
            "base": {"optimizer": "lda"},
            "hierarchy": None,
            "search": {"folds": 1},
        }
        return Sweep.parse({name: value for name, value in (usual | fields).items() if value != "default"})

    return sweep
