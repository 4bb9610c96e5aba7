"""Bounds the memory that all decoding threads hold together."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Budget:
    def __init__(self, size: int) -> None:
        self._size = self._free = size
        self._changed, self._turn = threading.Condition(), threading.Lock()

    @contextmanager
    def reserve(self, size: int) -> Iterator[None]:
        """Wait until `size` bytes are free, and hold them. More than the whole budget runs alone."""
        size = min(size, self._size)
        with self._turn, self._changed:  # in turn, or small requests could starve a large one
            self._changed.wait_for(lambda: self._free >= size)
            self._free -= size
        try:
            yield
        finally:
            with self._changed:
                self._free += size
                self._changed.notify()


# A thread reserves from each at most once, and in this order, so there is no deadlock.
FILE_BYTES = Budget(2**28)
PIXEL_BYTES = Budget(2**30)
