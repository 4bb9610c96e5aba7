"""Reads CRCHistoPhenotypes (Sirinukunwattana et al., 2016), cropping nuclei as the FC paper's authors did."""

import hashlib
import io
import re
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from hdcnn_core.data.images import decode
from hdcnn_core.data.source import Group, Indices, Picture, Source
from hdcnn_core.data.storage.digests import file_digests
from hdcnn_core.data.storage.files import File, Tree
from hdcnn_core.errors import InputError

CLASSES = ("epithelial", "fibroblast", "inflammatory", "others")
MARKS = re.compile(rf"(?P<stem>(.*/)?img(?P<number>\d+))_({'|'.join(CLASSES)})\.mat")
SIDE = 32


class Nucleus(NamedTuple):
    slide: int
    label: int
    left: int
    top: int


class Crc(Source):
    @classmethod
    def found_in(cls, tree: Tree) -> Self | None:
        """Return the source if the tree has class annotations. `Detection/` has none, and is ignored."""
        stems = {int(match["number"]): match["stem"] for path in tree if (match := MARKS.fullmatch(path))}
        return cls(tree, dict(sorted(stems.items()))) if stems else None

    def __init__(self, tree: Tree, stems: dict[int, str]) -> None:
        paths = {n: [f"{stem}.bmp", *(f"{stem}_{name}.mat" for name in CLASSES)] for n, stem in stems.items()}
        used = dict.fromkeys(path for five in paths.values() for path in five)
        for path in used.keys() - tree.keys():
            raise InputError(f"data.source: {path} is missing from CRCHistoPhenotypes; unpack it again")
        self.classes, self.left_out = list(CLASSES), [path for path in tree if path not in used]
        self._files = {number: [tree[path] for path in five] for number, five in paths.items()}
        self._slide = lru_cache(32)(lambda number: decode(self._files[number][0].read()))
        self._nuclei = [
            Nucleus(number, label, *corner)
            for number, (_, *marks) in self._files.items()
            for label, file in enumerate(marks)
            for corner in _corners(file)
        ]

    def digest(self) -> str:
        slides = file_digests([slide for slide, *_ in self._files.values()], self.digest_cache)
        return hashlib.sha256(ascii((slides, self._nuclei)).encode()).hexdigest()

    def stamp_digest(self) -> str:
        stamps = [(file.size, file.stamp) for five in self._files.values() for file in five]
        return hashlib.sha256(ascii((stamps, self._nuclei)).encode()).hexdigest()

    def labels(self) -> dict[str, Indices]:
        return {"train": np.array([nucleus.label for nucleus in self._nuclei], np.int64)}

    def pictures(self, split: str, rows: Indices) -> Iterator[Picture]:
        nuclei = (self._nuclei[row] for row in rows)
        return (
            Picture(self._files[nucleus.slide][0].name, partial(self._patch, nucleus)) for nucleus in nuclei
        )

    def groups(self, group: Group) -> dict[str, list[str]] | None:
        """Neighbouring patches overlap, so by default each source image is a group."""
        if group is None:
            return {"train": [str(nucleus.slide) for nucleus in self._nuclei]}
        return super().groups(group)

    def _patch(self, nucleus: Nucleus) -> Image.Image:
        slide, left, top = self._slide(nucleus.slide), nucleus.left, nucleus.top
        box = (max(0, left), max(0, top), min(slide.width, left + SIDE), min(slide.height, top + SIDE))
        return slide.crop(box).resize((SIDE, SIDE))


def _corners(file: File) -> list[list[int]]:
    """Return each patch's top left corner. Coordinates start at 1, and halves round up, as in MATLAB."""
    from scipy.io import loadmat, matlab

    try:
        centres = loadmat(io.BytesIO(file.read()))["detection"].astype(float).reshape(-1, 2)
    except (matlab.MatReadError, ValueError, KeyError, OSError, IndexError) as error:
        raise InputError(f"data.source: {file.name} holds no readable marks ({error}); replace it") from None
    corners: list[list[int]] = (np.floor(centres + 0.5).astype(int) - SIDE // 2 - 1).tolist()
    return corners
