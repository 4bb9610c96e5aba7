"""Reads all 16 bits of an image's values, and scales a range of them to 0 to 255."""

import re
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile

from hdcnn_core.data.images.tiff import GreyAlphaTiff, byte_order, decode_plane, is_planar, is_signed_16

Box = tuple[int, int, int, int]
Levels = tuple[int, int]
"""The 16-bit values that become 0 and 255."""
Values = NDArray[np.uint16]
"""(H, W, C): grey or RGB, and then alpha if there is any."""

COLOUR = re.compile(r"(?P<bands>RGB[AaX]?|[RGBA]|LA);16(?P<order>[BLN])")
"""Pillow's raw modes that unpack only the high byte of each value."""
NATIVE = sys.byteorder[0].upper()


def has_16_bits(image: Image.Image) -> bool:
    """True for an image with 16 bits per value. Call it before the image is decoded."""
    return needs_scaling(image) or bool(_colour_mode(image))


def needs_scaling(image: Image.Image) -> bool:
    """True for a 16-bit image that Pillow does not reduce to its high bytes by itself."""
    return image.mode.startswith("I;16") or is_signed_16(image) or isinstance(image, GreyAlphaTiff)


def value_reader(image: Any) -> Callable[[Box], Values]:
    """Return a function that gives the values in a box of a 16-bit image, which is not yet decoded."""
    if isinstance(image, GreyAlphaTiff):
        order = "=" if image.use_load_libtiff else byte_order(image)
        return lambda box: np.asarray(image.crop(box)).view(f"{order}u2").astype(np.uint16)
    if is_signed_16(image):
        return lambda box: (np.asarray(image.crop(box)) + 2**15).astype(np.uint16)[..., None]
    if not (mode := _colour_mode(image)):
        return lambda box: np.asarray(image.crop(box)).astype(np.uint16)[..., None]
    if is_planar(image):
        planes = [decode_plane(image, channel) for channel in range(len(image.getbands()))]
        return lambda box: np.dstack([np.asarray(plane.crop(box)) for plane in planes]).astype(np.uint16)
    if mode["bands"] == "LA":
        both = _decoded_again(image, lambda _: "RGBA")
        return lambda box: np.asarray(both.crop(box)).view(">u2").astype(np.uint16)
    low = _decoded_again(image, _with_other_byte_order)
    return lambda box: np.asarray(image.crop(box)).astype(np.uint16) << 8 | np.asarray(low.crop(box))


def to_8_bits(values: Values, levels: Levels | None) -> Image.Image:
    """Scale `levels` to 0 to 255, clipping the rest. Without them, and for alpha, take the high byte."""
    scaled = (values >> 8).astype(np.uint8)
    if levels:
        low, high = levels
        colours = np.s_[..., : _colours(values)]
        scaled[colours] = (
            ((values[colours].astype(np.float32) - low) * 255 / (high - low)).round().clip(0, 255)
        )
    return Image.fromarray(scaled[..., 0] if scaled.shape[2] == 1 else scaled)


def histogram(values: Values) -> NDArray[np.int64]:
    """Count each value among the colours of the pixels that are not wholly transparent."""
    if (colours := _colours(values)) < values.shape[2]:
        values = values[values[..., colours] > 0][:, :colours]
    return np.bincount(values.ravel(), minlength=2**16)


def _colours(values: Values) -> int:
    return 1 if values.shape[2] < 3 else 3


def _raw_mode(arguments: Any) -> str:
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _colour_mode(image: Image.Image) -> re.Match[str] | None:
    is_colour = image.mode in ("RGB", "RGBA") and image.format in ("PNG", "TIFF")
    if is_colour and isinstance(image, ImageFile.ImageFile) and image.tile:
        return COLOUR.fullmatch(_raw_mode(image.tile[0].args))
    return None


def _with_other_byte_order(raw_mode: str) -> str:
    """Return the raw mode that unpacks the low bytes, without dividing by a premultiplied alpha."""
    return raw_mode[:-1].upper() + ("L" if raw_mode[-1].replace("N", NATIVE) == "B" else "B")


def _decoded_again(image: Any, change: Callable[[str], str]) -> Image.Image:
    """Decode the same file with another raw mode."""
    again: Any = Image.open(image.fp, formats=[image.format])
    for number, tile in enumerate(again.tile):
        mode = change(_raw_mode(tile.args))
        again.tile[number] = tile._replace(args=(mode, *tile.args[1:]) if image.format == "TIFF" else mode)
    again.load()
    return again  # type: ignore[no-any-return]
