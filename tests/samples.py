"""Small data sets, written as Hugging Face writes them."""

import io
import json
import tarfile
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from hdcnn_core.data.prepare import Options, prepare_subset

CLASSES = ["ant", "bee", "cat", "dog"]


class Roomy:
    """A shelf for data that is too small to be put on it."""

    def room(self):
        return 4 * 2**30

    def clear(self):
        pass


def encode(image, format="PNG", **options):
    stream = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(stream, format, **options)
    return stream.getvalue()


def pictures(per_class, seed=0, classes=4, shape=(8, 8)):
    """Noise whose brightness gives its class away."""
    labels = np.tile(np.arange(classes), per_class)
    noise = np.random.default_rng(seed).integers(60, size=(len(labels), *shape, 3))
    pixels = (noise + labels[:, None, None, None] * (190 // classes)).astype(np.uint8)
    return [encode(image) for image in pixels], labels.tolist()


def write_parquet(path, encoded, labels, names=CLASSES, image="image", label="label", **more_labels):
    columns = {image: [{"bytes": content, "path": None} for content in encoded], label: labels, **more_labels}
    table = pa.table(columns)
    if names:
        features = {name: {"names": names, "_type": "ClassLabel"} for name in (label, *more_labels)}
        table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path)


def write_data_set(folder, **per_class):
    for split, count in per_class.items():
        write_parquet(folder / f"{split}-00000-of-00001.parquet", *pictures(count, seed=list(split.encode())))
    return folder


OWN_BACKBONE = {
    "mine/parts.py": """
from torch import nn

def block(inputs, outputs):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3), nn.BatchNorm2d(outputs), nn.ReLU())
""",
    "mine/nets.py": """
from torch import nn
from .parts import block

class Net(nn.Module):
    def __init__(self, num_classes):
        super().__init__()
        self.body = nn.Sequential(block(3, 16), block(16, 32), block(32, 32))
        self.out = nn.Linear(32 * 2 * 2, num_classes)

    def forward(self, x):
        return self.out(self.body(x).view(x.size(0), -1)).softmax(1)
""",
}


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def class_folders(**per_class):
    """The files of the same data set as `write_data_set` gives."""
    return {
        f"{split}/{CLASSES[label]}/{number}.png": content
        for split, count in per_class.items()
        for number, (content, label) in enumerate(
            zip(*pictures(count, seed=list(split.encode())), strict=True)
        )
    }


def tar(files, mode="w"):
    """A value is a file's bytes, or the text of a link's target."""
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode=mode) as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            if isinstance(content, str):
                info.type, info.linkname, content = tarfile.SYMTYPE, content, b""
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return stream.getvalue()


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def prepare(source, classes, **options):
    """Return the arrays of these classes of a source, decoded and split."""
    return prepare_subset(source, classes, Roomy(), Options(**options)).arrays
