"""Finds the images under some paths lazily, so that memory does not grow with their number."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NoReturn

from PIL.Image import Image

from hdcnn_core.data.images import open_image
from hdcnn_core.data.readers.folders import may_be_image
from hdcnn_core.data.source import Picture
from hdcnn_core.data.storage.files import File, is_clutter
from hdcnn_core.paths import user_path

HEADER_BYTES = 2**20


def pictures_in(paths: Iterable[str | Path]) -> Iterator[Picture]:
    """Yield each named file, and the images below each folder in order of name.

    A path that cannot be opened becomes a picture that fails to load, so it is reported in order.
    """
    for path in paths:
        yield from _visit(str(user_path(path)), above=())


def _visit(path: str, above: tuple[Path, ...]) -> Iterator[Picture]:
    try:
        if not (place := Path(path)).is_dir():
            # A pipe in a folder would never end; a broken link is an image that cannot be read.
            regular = place.is_file() or not place.exists()
            if not above or (regular and may_be_image(path, _Header(path, place.lstat().st_size, ""))):
                yield Picture(path, partial(_opened, place))
        elif (real := place.resolve()) not in above:  # a link may lead back up
            for name in sorted(os.listdir(path)):  # noqa: PTH208  # names take a fraction of what paths do
                if not is_clutter(name):
                    yield from _visit(str(place / name), (*above, real))
    except OSError as error:
        yield Picture(path, partial(_fail, error))


class _Header(File):
    """Reads only the header, since a file that is no image may be far too large to read."""

    def read(self) -> bytes:
        with self.open() as stream:
            return stream.read(HEADER_BYTES)


@contextmanager
def _opened(path: Path) -> Iterator[Image]:
    with path.open("rb") as stream:
        yield open_image(stream)


def _fail(error: OSError) -> NoReturn:
    raise error
