"""Decodes a source's images on every core."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from PIL.Image import Image

from hdcnn_core.data.images import UNREADABLE
from hdcnn_core.data.source import Picture
from hdcnn_core.errors import InputError

THREADS = min(16, os.process_cpu_count() or 1)
CHUNK, CHUNK_BYTES = 64, 2**22
"""The most images, and bytes of results, in one thread's task."""


class Unreadable(NamedTuple):
    """An image that could not be read, and why."""

    name: str
    cause: str

    def __str__(self) -> str:
        return f"{self.name} holds no readable image ({self.cause})"


def map_images[T](
    pictures: Iterable[Picture], work: Callable[[Image], T], strict: bool = True, result_bytes: int = 1
) -> Iterator[T]:
    """Yield `work(image)` in order. If `strict`, raise one error at the end for all unreadable pictures."""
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
    """Yield each picture's name with `work(image)` or an `Unreadable`, in order.

    `work` gets an image that is open but not decoded, and must decode it within `memory_for`.
    """

    def attempt(picture: Picture) -> tuple[str, T | Unreadable]:
        try:
            with picture.open() as image:
                return picture.name, work(image)
        except UNREADABLE as error:
            cause = getattr(error, "strerror", None) or error  # without the path, which the name has
            return picture.name, Unreadable(picture.name, str(cause))

    return map_in_threads(attempt, pictures, min(CHUNK, CHUNK_BYTES // result_bytes))


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T], chunk_size: int) -> Iterator[R]:
    """Yield `function(item)` in order. The threads work only a few chunks ahead."""
    chunks = itertools.batched(items, max(1, chunk_size), strict=False)
    with ThreadPoolExecutor(THREADS) as threads:
        for results in threads.map(lambda chunk: list(map(function, chunk)), chunks, buffersize=THREADS):
            yield from results
