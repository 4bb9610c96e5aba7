"""Opens and decodes images, to the RGB pixels that a viewer would show."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from typing import IO

from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from hdcnn_core.data.images import depth
from hdcnn_core.data.images.memory import FILE_BYTES, PIXEL_BYTES
from hdcnn_core.data.images.tiff import GreyAlphaTiff
from hdcnn_core.data.storage.files import File

FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF")
SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".tif", ".tiff", ".webp", ".gif")
UNREADABLE = (OSError, SyntaxError, ValueError, Image.DecompressionBombError)
"""What Pillow raises for a damaged file."""
ORIENTATION = ExifTags.Base.Orientation
BAND_PIXELS = 2**20
"""An image is converted this many pixels at a time, so that no step copies all of it."""
STREAMED_BYTES = 2**24
"""A smaller file is read at once, which on S3 is one request."""

# Pillow warns at half of the size that it refuses. `catch_warnings` is not safe in threads.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# glibc keeps freed blocks of up to 32 MiB for each thread, and Pillow's are 16 MiB by default.
Image.core.set_block_size(2**26)  # type: ignore[attr-defined]


def is_image(encoded: bytes) -> bool:
    """True if the header is that of a supported format. The image may still be damaged."""
    try:
        _open_known_format(io.BytesIO(encoded))
    except UNREADABLE as error:
        return not isinstance(error, UnidentifiedImageError)
    return True


def open_image(encoded: bytes | IO[bytes]) -> Image.Image:
    """Read an image's header. Its pixels are decoded when they are first used."""
    try:
        return _open_known_format(
            io.BytesIO(encoded) if isinstance(encoded, bytes | bytearray | memoryview) else encoded
        )
    except UnidentifiedImageError:
        raise ValueError(f"it is none of {', '.join(FORMATS)}") from None


@contextlib.contextmanager
def open_file(file: File) -> Iterator[Image.Image]:
    """Open an image file, counting its size against the memory of all threads."""
    with FILE_BYTES.reserve(file.size), file.open() as stream:
        yield open_image(stream if file.size > STREAMED_BYTES else stream.read())


def decode(encoded: bytes | IO[bytes]) -> Image.Image:
    """Return the whole image, upright and in RGB."""
    return rendered(open_image(encoded)).convert("RGB")


def memory_for(image: Image.Image, drafted: int = 1) -> contextlib.AbstractContextManager[None]:
    """Reserve the memory to decode an image. A JPEG may have been `drafted` to a fraction of each side."""
    per_pixel = 16 if image.format == "WEBP" else 12 if depth.has_16_bits(image) else 8
    if image.info.get("progressive"):  # all of its coefficients are held, whatever the scale
        per_pixel += 6 * drafted**2
    return PIXEL_BYTES.reserve(per_pixel * image.width * image.height)


def upright_size(image: Image.Image) -> tuple[int, int]:
    """Return (width, height) after EXIF rotation. Only a PNG is decoded: its tag may follow its pixels."""
    is_turned = image.format != "TIFF" and image.getexif().get(ORIENTATION) in (5, 6, 7, 8)
    return image.size[::-1] if is_turned else image.size  # Pillow turns a TIFF by itself


def rendered(image: Image.Image, levels: depth.Levels | None = None, factor: int = 1) -> Image.Image:
    """Decode an opened image: upright, over white, in 8-bit grey or RGB, and `factor` times smaller."""
    if image.mode in ("I", "F") and not depth.has_16_bits(image):
        raise ValueError("32-bit pixels have no agreed range; save it with 8 or 16 bits")
    is_scaled = depth.needs_scaling(image) or (levels and depth.has_16_bits(image))
    values = depth.value_reader(image) if is_scaled else None
    exif = image.getexif()
    # The other tags would be written back, and cameras mistype them.
    for tag in set(exif) - {ORIENTATION}:
        del exif[tag]
    image.load()
    flat = image
    if values or factor > 1 or image.mode not in ("RGB", "L") or image.has_transparency_data:
        mode = "L" if image.mode in ("1", "L", "LA") or image.mode.startswith("I") else "RGB"
        flat = Image.new(mode, (-(-image.width // factor), -(-image.height // factor)))
        for box in bands(image, factor):
            band = depth.to_8_bits(values(box), levels) if values else image.crop(box)
            flat.paste(_over_white(band).convert(mode).reduce(factor), (0, box[1] // factor))
        flat.getexif()[ORIENTATION] = image.getexif().get(ORIENTATION, 1)
    ImageOps.exif_transpose(flat, in_place=True)
    return flat


def bands(image: Image.Image, multiple: int = 1) -> Iterator[depth.Box]:
    """Yield boxes of whole rows that cover the image. Each starts at a `multiple` of rows."""
    rows = multiple * max(1, BAND_PIXELS // (image.width * multiple))
    return ((0, top, image.width, min(top + rows, image.height)) for top in range(0, image.height, rows))


def _over_white(image: Image.Image) -> Image.Image:
    """Composite over white, since `convert` alone would expose the colour under the transparency."""
    if not image.has_transparency_data:
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))


def _open_known_format(stream: IO[bytes]) -> Image.Image:
    try:
        return Image.open(stream, formats=FORMATS)
    except UnidentifiedImageError:
        with contextlib.suppress(SyntaxError, OSError):
            stream.seek(0)
            image = GreyAlphaTiff(stream)
            Image._decompression_bomb_check(image.size)
            return image
        raise
