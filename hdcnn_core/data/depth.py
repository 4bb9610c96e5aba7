"""Reads all 16 bits of an image's values, and chooses the range of them that becomes 0 to 255."""

import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile

from hdcnn_core.data.tiff import GreyAlphaTiff, byte_order, decode_plane, is_planar

Box = tuple[int, int, int, int]
Levels = tuple[int, int]
"""The 16-bit values that become 0 and 255."""
Values = NDArray[np.uint16]
"""(H, W, C): grey or RGB, and then alpha if there is any."""

COLOUR = re.compile(r"(?P<bands>RGB[AaX]?|[RGBA]|LA);16(?P<order>[BLN])")
"""Pillow's raw modes that unpack only the high byte of each value."""
NATIVE = sys.byteorder[0].upper()
MIN_OVERLAP = 0.5
"""A set that uses this share of the full range keeps the full range."""
MARGIN = 0.02


def has_16_bits(image: Image.Image) -> bool:
    """True for an image with 16 bits a value. Ask before it is decoded."""
    return needs_scaling(image) or bool(_colour_mode(image))


def needs_scaling(image: Image.Image) -> bool:
    """True for a 16-bit image that Pillow does not reduce to its high bytes by itself."""
    return image.mode.startswith("I;16") or isinstance(image, GreyAlphaTiff)


def value_reader(image: Any) -> Callable[[Box], Values]:
    """Return a function that gives the values in a box of a 16-bit image, which is not yet decoded."""
    if isinstance(image, GreyAlphaTiff):
        order = "=" if image.use_load_libtiff else byte_order(image)
        return lambda box: np.asarray(image.crop(box)).view(f"{order}u2").astype(np.uint16)
    if not (mode := _colour_mode(image)):
        return lambda box: np.asarray(image.crop(box)).astype(np.uint16)[..., None]
    if is_planar(image):
        planes = [decode_plane(image, channel) for channel in range(len(image.getbands()))]
        return lambda box: np.stack([np.asarray(plane.crop(box)) for plane in planes], axis=-1).astype(
            np.uint16
        )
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


def extremes(counts: NDArray[np.int64], channels: int) -> Levels:
    """Return the lowest and highest value in an image's histogram, ignoring a few hot or dead pixels."""
    total = int(counts.sum())
    ignored = min(max(8 * channels, total // 2000), total // 16)
    low, high = np.searchsorted(counts.cumsum(), [ignored + 1, total - ignored]).tolist()
    return min(low, high), high


def choose_levels(deep: Sequence[Levels], shallow: Sequence[Levels]) -> Levels | None:
    """Return one range from the `extremes` of 16-bit images, or None if their high bytes will do.

    They do where they fill much of the full range, or of that of the set's 8-bit images, `shallow`.
    """
    low, high = _common_range(deep)
    for start, end in [(0, 255), *([_common_range(shallow)] if shallow else [])]:
        start, end = 256 * start, 256 * end + 255
        if min(high, end) - max(low, start) >= MIN_OVERLAP * (max(high, end) - min(low, start)):
            return None
    margin = round(MARGIN * (high - low))
    low = max(0, low - margin)
    return low, max(high + margin, low + 255)


def _common_range(ranges: Sequence[Levels]) -> Levels:
    """Cover all of them, except for rare images, such as saturated ones, that lie far from the rest."""
    lows, highs = np.array(ranges).T
    low, high = np.quantile(lows, 0.02, method="higher"), np.quantile(highs, 0.98, method="lower")
    reach = abs(high - low)
    return int(lows[lows >= low - reach].min()), int(highs[highs <= high + reach].max())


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
    """With it, Pillow unpacks the low bytes. They must not be divided by a premultiplied alpha."""
    return raw_mode[:-1].upper() + ("L" if raw_mode[-1].replace("N", NATIVE) == "B" else "B")


def _decoded_again(image: Any, change: Callable[[str], str]) -> Image.Image:
    """Decode the same file with another raw mode."""
    again: Any = Image.open(image.fp, formats=[image.format])
    for number, tile in enumerate(again.tile):
        mode = change(_raw_mode(tile.args))
        again.tile[number] = tile._replace(args=(mode, *tile.args[1:]) if image.format == "TIFF" else mode)
    again.load()
    return again  # type: ignore[no-any-return]
