"""Thumbnails and heat maps, as data URIs."""

import base64
import io
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sweeps.engine.shards import SHARDS, shard_digests
from sweeps.engine.store import Artifact
from sweeps.results.records import Trial
from sweeps.results.stored_outputs import StoredOutputs

INK = (23, 62, 140)
MAX_CELLS = 250
"""Per side of a heat map. Smaller cells would be invisible, so neighbours are then merged."""


def thumbnail(outputs: StoredOutputs, trial: Trial, index: int, side: int) -> str:
    """Return a thumbnail of the image with this index among those that the trial was validated on."""
    image = Image.fromarray(_pixels(outputs, outputs.data(trial), int(outputs.rows(trial, "val")[index])))
    image.thumbnail((side, side))
    return _uri(image, "webp", quality=80, lossless=max(image.size) < 32)


def heat_map(shares: NDArray[Any]) -> str:
    """Return an image of a matrix whose rows sum to 1. A square root keeps rare mistakes visible."""
    side = min(len(shares), MAX_CELLS)
    merged = (
        np.asarray(Image.fromarray(shares).resize((side, side), Image.Resampling.BOX)) * len(shares) / side
    )
    image = Image.fromarray((255 * np.sqrt(merged.clip(0, 1))).round().astype(np.uint8))
    image.putpalette(np.linspace((255, 255, 255), INK, 256).astype(np.uint8).tobytes())
    return _uri(image, "png")


def _pixels(outputs: StoredOutputs, data: Artifact, row: int) -> NDArray[np.uint8]:
    arrays = outputs.data_arrays(data.digest)
    if "images" in arrays:
        return np.asarray(arrays["images"][row])
    shape, (shard, place) = arrays["shape"][1:], divmod(row, int(arrays["a_shard"][0]))
    [digest], size = shard_digests(arrays[SHARDS][shard : shard + 1]), int(shape.prod())
    try:
        content = outputs.store.read_part(
            digest, place * size, size, lambda read: zlib.crc32(read) == arrays["checks"][row]
        )
    except OSError as error:
        raise outputs.missing() from error
    return np.frombuffer(content, np.uint8).reshape(shape)


def _uri(image: Image.Image, kind: str, **options: Any) -> str:
    image.save(stream := io.BytesIO(), kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(stream.getvalue()).decode()}"
