"""Images inside the page."""

import base64
import io
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sweeps.report.evidence import Evidence
from sweeps.stages.shelf import PIECES, pieces
from sweeps.store import Artifact

INK = (23, 62, 140)


def thumbnail(evidence: Evidence, data: Artifact, index: int, side: int) -> str:
    """Of an image of the validation split, by its place there."""
    image = Image.fromarray(_pixels(evidence, data, index))
    image.thumbnail((side, side))
    return _uri(image, "webp", quality=80, lossless=max(image.size) < 32)


def heat_map(shares: NDArray[Any]) -> str:
    """A pixel a cell. The square root lets rare mistakes show beside the diagonal."""
    image = Image.fromarray((255 * np.sqrt(shares)).round().astype(np.uint8))
    image.putpalette(np.linspace((255, 255, 255), INK, 256).astype(np.uint8).tobytes())
    return _uri(image, "png")


def _pixels(evidence: Evidence, data: Artifact, index: int) -> NDArray[np.uint8]:
    arrays = evidence.data_arrays(data.digest)
    row = int(arrays["validation"][index])
    if "images" in arrays:
        return np.asarray(arrays["images"][row])
    shape, (shard, place) = arrays["shape"][1:], divmod(row, int(arrays["a_shard"][0]))
    [digest], size = pieces(arrays[PIECES][shard : shard + 1]), int(shape.prod())
    try:
        content = evidence.store.read_part(
            digest, place * size, size, lambda read: zlib.crc32(read) == arrays["checks"][row]
        )
    except OSError as error:
        raise evidence.lost() from error
    return np.frombuffer(content, np.uint8).reshape(shape)


def _uri(image: Image.Image, kind: str, **options: Any) -> str:
    image.save(stream := io.BytesIO(), kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(stream.getvalue()).decode()}"
