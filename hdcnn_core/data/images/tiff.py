"""Reads the layouts of 16-bit TIFF that Pillow does not support."""

import io
import struct
from typing import Any

from PIL import Image, TiffImagePlugin
from PIL.ExifTags import Base as Tag

SHARED_BY_PLANES = (
    Tag.ImageWidth,
    Tag.ImageLength,
    Tag.Compression,
    Tag.Orientation,
    Tag.RowsPerStrip,
    Tag.Predictor,
    Tag.TileWidth,
    Tag.TileLength,
)
LONG = 4
"""TIFF's type code for an unsigned 32-bit number."""


class GreyAlphaTiff(TiffImagePlugin.TiffImageFile):
    """Pillow has no mode for 16-bit grey with alpha, so its four bytes per pixel are read as RGBA."""

    def _setup(self) -> None:
        tags = self.tag_v2
        layout = [tags.get(tag) for tag in (Tag.BitsPerSample, Tag.PhotometricInterpretation)]
        if layout != [(16, 16), 1] or is_planar(self):
            raise SyntaxError("not 16-bit grey with alpha")
        tags[Tag.BitsPerSample], tags[Tag.SamplesPerPixel] = (8,) * 4, 4
        tags[Tag.PhotometricInterpretation], tags[Tag.ExtraSamples] = 2, (2,)
        super()._setup()


def is_planar(image: Any) -> bool:
    """True for a TIFF that stores one channel after another."""
    return bool(image.format == "TIFF" and image.tag_v2.get(Tag.PlanarConfiguration) == 2)


def is_signed_16(image: Any) -> bool:
    """True for a TIFF of signed 16-bit values, such as a CT scan, which Pillow widens to 32 bits."""
    return bool(image.format == "TIFF" and image.mode == "I" and image.tag_v2[Tag.BitsPerSample][0] == 16)


def byte_order(image: Any) -> str:
    return "<" if image.tag_v2.prefix == b"II" else ">"


def decode_plane(image: Any, channel: int) -> Image.Image:
    """Decode one channel of a planar 16-bit TIFF, as a grey image whose tags point to that channel alone."""
    tags, order = image.tag_v2, byte_order(image)
    fields = {tag: (tags[tag],) for tag in SHARED_BY_PLANES if tag in tags}
    fields |= {Tag.BitsPerSample: (16,), Tag.PhotometricInterpretation: (1,)}
    for tag in (Tag.StripOffsets, Tag.StripByteCounts, Tag.TileOffsets, Tag.TileByteCounts):
        if count := len(tags.get(tag, ())) // tags[Tag.SamplesPerPixel]:
            fields[tag] = tags[tag][channel * count :][:count]
    image.fp.seek(0)
    file, entries = io.BytesIO(image.fp.read()), []
    file.seek(0, io.SEEK_END)
    for tag, values in sorted(fields.items()):  # a single value is in its entry, and a list is pointed to
        entries.append(
            struct.pack(f"{order}HHII", tag, LONG, len(values), file.tell() if values[1:] else values[0])
        )
        file.write(struct.pack(f"{order}{len(values)}I", *values))
    header = tags.prefix + struct.pack(f"{order}HI", 42, file.tell())
    file.write(struct.pack(f"{order}H", len(entries)) + b"".join(entries) + bytes(4))
    file.seek(0)
    file.write(header)
    plane = Image.open(file, formats=["TIFF"])
    plane.load()
    return plane
