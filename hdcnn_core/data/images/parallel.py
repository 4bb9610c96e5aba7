"""Decodes a source's images on every core."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from PIL.Image import Image

from hdcnn_core.data.images import UNREADABLE
from hdcnn_core.data.source import Picture
from hdcnn_core.errors import InputError

THREADS = min(16, os.process_cpu_count() or 1)
CHUNK, CHUNK_BYTES = 64, 2**22
"""The most images, and bytes of results, that a thread takes on at a time."""


class Unreadable(NamedTuple):
    name: str
    cause: str

    def __str__(self) -> str:
        return f"{self.name} holds no readable image ({self.cause})"


def map_images[T](
    pictures: Iterable[Picture], work: Callable[[Image], T], strict: bool = True, result_bytes: int = 1
) -> Iterator[T]:
    """What `work` makes of each, in order. At the end, all that could not be read are refused at once."""
    faults: dict[str, str] = {}
    for name, result in try_map_images(pictures, work, result_bytes):
        if isinstance(result, Unreadable):
            faults[name] = f"data.source: {result}; replace or remove it"
        else:
            yield result
    if faults and strict:
        raise InputError("\n".join(sorted(faults.values())))


def try_map_images[T](
    pictures: Iterable[Picture], work: Callable[[Image], T], result_bytes: int = 1
) -> Iterator[tuple[str, T | Unreadable]]:
    """Yield each picture's name, in order, with what `work` makes of it. It reads a few chunks ahead.

    `work` gets an image that is open but not decoded, and decodes it within `memory_for`.
    """

    def attempt(picture: Picture) -> tuple[str, T | Unreadable]:
        try:
            with picture.open() as image:
                return picture.name, work(image)
        except UNREADABLE as error:
            cause = getattr(error, "strerror", None) or error  # without the path, which the name has
            return picture.name, Unreadable(picture.name, str(cause))

    at_once = max(1, min(CHUNK, CHUNK_BYTES // result_bytes))
    remaining, pending = iter(pictures), deque[Future[list[tuple[str, T | Unreadable]]]]()
    with ThreadPoolExecutor(THREADS) as threads:
        while (chunk := list(itertools.islice(remaining, at_once))) or pending:
            pending.extend([threads.submit(list, map(attempt, chunk))] if chunk else [])
            if len(pending) > THREADS or not chunk:
                yield from pending.popleft().result()
