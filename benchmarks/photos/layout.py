"""Lays each data set out as train/CLASS and test/CLASS, so that all contestants get the same images."""

import random
import shutil
import tempfile
from collections import defaultdict
from itertools import chain, starmap
from pathlib import Path

from hdcnn_core.data import open_source
from hdcnn_core.data.prepare import Options, choose_rows, prepare_subset
from hdcnn_core.data.splits import SPLITS
from sweeps.dotted import fingerprint
from sweeps.engine.home import Home
from sweeps.engine.shards import DraftShardWriter

PHOTOS = ("grocery", "flowers")
FLOWERS_PER_CLASS = 10


def folders(data, options, data_size=None):
    """Return the folder with train/ and test/. It is written once for each source.

    CRC has no test split of its own, and the one that a sweep makes depends on its `data.size`.
    """
    source, size = getattr(options, data), data_size if data == "crc" else None
    folder = options.work / "images" / f"{data}-{fingerprint(str(source))[:8]}{f'-{size}' if size else ''}"
    if not folder.exists():
        draft = folder.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        if data in PHOTOS:
            copy(photos(source / "train", FLOWERS_PER_CLASS if data == "flowers" else None), draft / "train")
            copy(photos(source / "test"), draft / "test")
        else:
            write_splits(source, draft, size)
        draft.rename(folder)
    return folder


def photos(folder, per_class=None):
    """Return the first JPEG files by name of each class. A file's class is the folder that it is in."""
    by_class = defaultdict(list)
    for file in sorted(folder.rglob("*.jpg")):
        by_class[file.parent.name].append(file)
    if not by_class:
        raise SystemExit(f"{folder} has no .jpg files")
    return [file for files in by_class.values() for file in files[:per_class]]


def copy(files, folder, prefix=""):
    for file in files:
        (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / file.parent.name / f"{prefix}{file.name}")


def spare_photos(data, source, count):
    """Return photos that no row uses: from Grocery's val/, or from the later training files of Flowers."""
    if data == "grocery":
        spare = photos(source / "val")
    else:
        spare = sorted({*photos(source / "train")} - {*photos(source / "train", FLOWERS_PER_CLASS)})
    return random.Random(0).sample(spare, count)


def write_splits(path, folder, size):
    """Write the images that a sweep tests on to test/, and all of its others to train/, as PNG files."""
    with tempfile.TemporaryDirectory() as scratch:
        source = open_source(str(path), Path(scratch) / "cache")
        classes, reading = range(len(source.classes)), Options(size=size)
        shards = DraftShardWriter(Home.open(scratch).store())
        arrays = prepare_subset(source, classes, shards, reading).arrays
        places = {row: "test" if split == "test" else "train" for split in SPLITS for row in arrays[split]}
        pictures = chain.from_iterable(
            starmap(source.pictures, choose_rows(source, classes, reading).items())
        )
        for row, picture in enumerate(pictures):
            if row in places:  # a copy of a test image is in no split
                name = source.classes[arrays["labels"][row]].replace("/", " or ")
                (folder / places[row] / name).mkdir(parents=True, exist_ok=True)
                picture.load().save(folder / places[row] / name / f"{row}.png")


def count(folder):
    return sum(1 for _ in folder.glob("*/*"))
