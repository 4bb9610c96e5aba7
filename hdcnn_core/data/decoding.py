"""Decodes a source's images on every core."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from PIL.Image import Image

from hdcnn_core.data.images import UNREADABLE
from hdcnn_core.data.source import Picture
from hdcnn_core.errors import InputError

T = TypeVar("T")
THREADS = min(16, os.cpu_count() or 1)
CHUNK = 64


class Unreadable(NamedTuple):
    name: str
    cause: str

    def __str__(self) -> str:
        return f"{self.name} holds no readable image ({self.cause})"


def each_image(pictures: Iterable[Picture], work: Callable[[Image], T], strict: bool = True) -> Iterator[T]:
    """What `work` makes of each, in order. At the end, all that could not be read are refused at once."""
    faults: dict[str, str] = {}
    for name, result in attempts(pictures, work):
        if isinstance(result, Unreadable):
            faults[name] = f"data.source: {result}; replace or remove it"
        else:
            yield result
    if faults and strict:
        raise InputError("\n".join(sorted(faults.values())))


def attempts(pictures: Iterable[Picture], work: Callable[[Image], T]) -> Iterator[tuple[str, T | Unreadable]]:
    """The name of each, in order, with what `work` makes of it. It reads a few chunks ahead, and no more."""

    def attempt(picture: Picture) -> tuple[str, T | Unreadable]:
        try:
            return picture.name, work(picture.load())
        except UNREADABLE as error:
            return picture.name, Unreadable(picture.name, str(error))

    remaining, pending = iter(pictures), deque[Future[list[tuple[str, T | Unreadable]]]]()
    with ThreadPoolExecutor(THREADS) as threads:
        while (chunk := list(itertools.islice(remaining, CHUNK))) or pending:
            pending.extend([threads.submit(list, map(attempt, chunk))] if chunk else [])
            if len(pending) > THREADS or not chunk:
                yield from pending.popleft().result()
