"""The worker processes that run one stage together. All must call the same methods in the same order."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, distributed


@dataclass(frozen=True)
class ProcessGroup:
    """A size above 1 needs torch's default process group, with gloo for CPU tensors."""

    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def local_range(self, count: int) -> range:
        """Return this rank's part of `range(count)`. The parts are disjoint, and rank 0's is never empty."""
        return range(*(-(-count * rank // self.size) for rank in (self.rank, self.rank + 1)))

    def run_on_all[T](self, work: Callable[[], T]) -> list[T]:
        """Call `work` on every rank, and return all results. If it raises on one rank, it raises on all."""
        if self.size == 1:
            return [work()]
        try:
            mine: Any = work()
        except BaseException as error:
            mine = error
        found: list[Any] = [None] * self.size
        distributed.all_gather_object(found, mine)
        for result in (mine, *found):
            if isinstance(result, BaseException):
                raise result
        return found

    def run_on_main[T](self, work: Callable[[], T]) -> T:
        """Call `work` on rank 0 only, and return its result on every rank."""
        return self.run_on_all(work if self.is_main else lambda: None)[0]  # type: ignore[return-value]

    def gather_rows(self, count: int, work: Callable[[range], Sequence[Tensor]]) -> list[Tensor]:
        """Concatenate `work` of each rank's rows. With several ranks the result is on the CPU."""
        rows = self.local_range(count)
        if self.size == 1:
            return list(work(rows))
        parts = self.run_on_all(lambda: [tensor.cpu() for tensor in work(rows)] if rows else [])
        return [torch.cat(column) for column in zip(*filter(None, parts), strict=True)]

    def sum(self, values: Tensor) -> Tensor:
        """Return the sum over all ranks, without a gradient."""
        if self.size == 1:
            return values.detach()
        distributed.all_reduce(total := values.detach().clone())
        return total

    def mean(self, rows: Tensor) -> Tensor:
        """Return the mean of all ranks' rows, with the gradient of this rank's own mean."""
        own = rows.mean(dim=0)
        if self.size == 1:
            return own
        return own - own.detach() + self.sum(rows.sum(dim=0)) / self.sum(own.new_tensor(len(rows)))

    def broadcast(self, tensors: Iterable[Tensor]) -> None:
        """Overwrite these tensors with rank 0's values."""
        for tensor in tensors if self.size > 1 else ():
            distributed.broadcast(tensor, 0)
