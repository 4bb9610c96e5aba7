"""Recognises the data stage that a release up to 0.5 stored, after its files were renamed or copied.

Such a stage is keyed by the files' names and times, and has its rows in the order of their names then.
"""

import hashlib
import zlib
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

import numpy as np
import safetensors.numpy
from PIL.Image import Image

from hdcnn_core.data.images.parallel import Unreadable, try_map_images
from hdcnn_core.data.images.transform import ImageTransform
from hdcnn_core.data.prepare import Options, choose_rows, positions
from hdcnn_core.data.source import Source
from hdcnn_core.data.splits import make_splits
from sweeps.engine.store import Artifact, Store


def has_same_images(
    stage: Artifact, store: Store, source: Source, classes: Sequence[int], options: Options
) -> bool:
    """True if the source still has each of the stage's images, with its class, split and group."""
    labels, groups = source.labels(), source.groups(options.group)
    rows = choose_rows(source, classes, options)
    names = [source.classes[index] for index in classes]
    if (stage.images, stage.result["classes"]) != (sum(map(len, rows.values())), names):
        return False
    stored = safetensors.numpy.load(store.read(stage.digest))
    shape = stored["shape"].tolist() if "shape" in stored else stored["images"].shape
    checks = stored["checks"].tolist() if "shape" in stored else list(map(zlib.crc32, stored["images"]))
    fitting = ImageTransform((shape[2], shape[1]))

    def digests(image: Image) -> tuple[int, bytes]:
        pixels = fitting.pixels(image).tobytes()
        return zlib.crc32(pixels), hashlib.sha256(pixels).digest()

    given, hashes, train_groups = positions(rows), [], []
    for split, places in given.items():
        # Last come the rows that `per_class` takes under other names. They are decoded only if needed.
        others = np.setdiff1d(np.flatnonzero(np.isin(labels[split], classes)), rows[split])
        candidates, found = (
            np.concatenate([rows[split], others]),
            defaultdict[tuple[int, int], list[tuple[int, bytes]]](list),
        )
        pictures = chain(source.pictures(split, rows[split]), source.pictures(split, others))
        decoded = zip(candidates.tolist(), try_map_images(pictures, digests), strict=True)
        for place in places:
            same = found[classes[stored["labels"][place]], checks[place]]
            while not same:
                if not (attempt := next(decoded, None)):
                    return False
                row, (_, result) = attempt
                if not isinstance(result, Unreadable):
                    found[labels[split][row], result[0]].append((row, result[1]))
            row, digest = same.pop()
            hashes.append(digest)
            if groups and split == "train":
                train_groups.append(groups[split][row])
    splits = make_splits(hashes, stored["labels"], names, given, train_groups)
    return all(np.array_equal(found, stored[split]) for split, found in splits.items())
