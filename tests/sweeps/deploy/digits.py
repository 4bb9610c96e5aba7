"""Handwritten digits as image files, so that a model's answers on its test split can be had from outside."""

import itertools
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

from hdcnn_core.deploy import predict
from tests.samples import encode, write_files

QUICK = {"base": {"iterations": 16, "batch_size": 32}, "fine": {"iterations": 3, "batch_size": 32}}
"""Too little to learn them well, so that many images are close calls."""


def write_digits(folder, sizes):
    digits, files = load_digits(), {}
    for number, size in zip(range(400), itertools.cycle(sizes)):
        image = Image.fromarray((15 * digits.images[number]).astype(np.uint8)).resize(size)
        files[f"{'train' if number < 250 else 'test'}/{digits.target[number]}/{number}.png"] = encode(image)
    return write_files(folder, files)


def error_on(folder, model, **options):
    answers = list(predict(model, folder, precision="float32", **options))
    return 100 * sum(Path(path).parent.name != label for path, label, _ in answers) / len(answers)
