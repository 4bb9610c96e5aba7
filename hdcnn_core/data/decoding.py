"""Decodes a source's images on every core."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from PIL.Image import Image

from hdcnn_core.data.images import UNREADABLE
from hdcnn_core.data.source import Picture
from hdcnn_core.errors import InputError

T = TypeVar("T")
THREADS = min(16, os.cpu_count() or 1)
CHUNK = 64


def each_image(pictures: Iterable[Picture], work: Callable[[Image], T], strict: bool = True) -> Iterator[T]:
    """What `work` makes of each, in order. At the end, all that could not be read are refused at once."""
    faults: dict[str, str] = {}

    def attempt(chunk: list[Picture]) -> list[T]:
        results = []
        for name, load in chunk:
            try:
                results.append(work(load()))
            except UNREADABLE as error:
                faults[name] = f"data.source: {name} holds no readable image ({error}); replace or remove it"
        return results

    remaining, pending = iter(pictures), deque[Future[list[T]]]()
    with ThreadPoolExecutor(THREADS) as threads:
        while (chunk := list(itertools.islice(remaining, CHUNK))) or pending:
            pending.extend([threads.submit(attempt, chunk)] if chunk else [])
            if len(pending) > THREADS or not chunk:
                yield from pending.popleft().result()
    if faults and strict:
        raise InputError("\n".join(sorted(faults.values())))
