"""Stand-in images, of any size and number: each class is a pattern, under noise."""

import io
import tarfile

import numpy as np
from PIL import Image


def jpegs(count, classes, width, height):
    """Pairs of a name, CLASS/NUMBER.jpg, and a file's content."""
    random = np.random.default_rng(0)
    patterns = random.integers(156, size=(classes, 4, 4, 3), dtype=np.uint8)
    for number in range(count):
        image = patterns[number % classes].repeat(height // 4, 0).repeat(width // 4, 1)
        image += random.integers(100, size=image.shape, dtype=np.uint8)
        Image.fromarray(image).save(content := io.BytesIO(), "JPEG")
        yield f"{number % classes}/{number}.jpg", content.getvalue()


def write_folder(path, count, classes, width, height):
    for name, content in jpegs(count, classes, width, height):
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content)


def write_tar(path, count, classes, side):
    with tarfile.open(path, "w") as archive:
        for name, content in jpegs(count, classes, side, side):
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
            archive.members.clear()
