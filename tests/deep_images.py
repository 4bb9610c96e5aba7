"""Writes the kinds of 16-bit image that Pillow cannot write."""

import struct
import zlib


def png(values):
    """`values` is (H, W, C): grey, grey and alpha, RGB or RGBA."""
    height, width, channels = values.shape
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[channels], 0, 0, 0),
        b"IDAT": zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks.items()
    )


def tiff(values, order="<", deflate=False, planar=False):
    """It has a strip for each row. It is signed if `values` are."""
    height, width, channels = values.shape
    rows = values.transpose(2, 0, 1).reshape(-1, width) if planar else values
    strips = [(zlib.compress if deflate else bytes)(row.astype(f"{order}u2").tobytes()) for row in rows]
    sizes = list(map(len, strips))
    tags = {
        256: [width],
        257: [height],
        258: [16] * channels,
        259: [8 if deflate else 1],
        262: [2 if channels > 2 else 1],
        273: [8 + sum(sizes[:number]) for number in range(len(sizes))],
        277: [channels],
        278: [1],
        279: sizes,
        284: [1 + planar],
    } | ({} if channels % 2 else {338: [2]})
    tags |= {339: [2] * channels} if values.dtype.kind == "i" else {}
    body, entries = b"".join(strips), b""
    for tag, numbers in tags.items():
        entries += struct.pack(
            f"{order}HHII", tag, 4, len(numbers), 8 + len(body) if numbers[1:] else numbers[0]
        )
        body += struct.pack(f"{order}{len(numbers)}I", *numbers)
    header = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8 + len(body))
    return header + body + struct.pack(f"{order}H", len(tags)) + entries + bytes(4)
