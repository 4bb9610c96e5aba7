"""Encoded image to the RGB picture that a viewer would show."""

import io
from typing import IO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF")
SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".tif", ".tiff", ".webp", ".gif")
UNREADABLE = (OSError, SyntaxError, ValueError, Image.DecompressionBombError)
"""What Pillow raises for a damaged file."""


def is_image(encoded: bytes) -> bool:
    """By its first bytes. It may still be damaged."""
    try:
        Image.open(io.BytesIO(encoded), formats=FORMATS)
    except UNREADABLE as error:
        return not isinstance(error, UnidentifiedImageError)
    return True


def decode(encoded: bytes | IO[bytes]) -> Image.Image:
    stream = io.BytesIO(encoded) if isinstance(encoded, bytes | bytearray | memoryview) else encoded
    try:
        image: Image.Image = Image.open(stream, formats=FORMATS)
    except UnidentifiedImageError:
        raise ValueError(f"it is none of {', '.join(FORMATS)}") from None
    exif = image.getexif()
    # The other tags would be written back, and cameras mistype them.
    for tag in set(exif) - {ExifTags.Base.Orientation}:
        del exif[tag]
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I;16"):  # `convert` would clip these to white instead of scaling them
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise ValueError("32-bit pixels have no agreed range; save it with 8 or 16 bits")
    if image.has_transparency_data:  # `convert` would expose whatever colour lies under the transparency
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def fitted(image: Image.Image, size: tuple[int, int]) -> NDArray[np.uint8]:
    """Its pixels (H, W, 3), scaled to cover `size`, which is (width, height), and cropped at the centre."""
    return np.asarray(image if image.size == size else ImageOps.fit(image, size))
