"""The processes that work on one stage together. Each calls the same methods in the same order."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, distributed


@dataclass(frozen=True)
class ProcessGroup:
    """Several need torch's default process group, with gloo for tensors on the CPU."""

    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def local_range(self, count: int) -> range:
        """This member's run of `count` things. None is left out or repeated, and the leader has some."""
        return range(*(-(-count * rank // self.size) for rank in (self.rank, self.rank + 1)))

    def run_on_all[T](self, work: Callable[[], T]) -> list[T]:
        """What the `work` gave each member. Should it raise for one, it raises for all."""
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
        """The leader alone does the `work`, and all learn what came of it."""
        return self.run_on_all(work if self.is_main else lambda: None)[0]  # type: ignore[return-value]

    def gather_rows(self, count: int, work: Callable[[range], Sequence[Tensor]]) -> list[Tensor]:
        """Tensors with `count` rows, of which `work` gives this member's. Several give them on the CPU."""
        rows = self.local_range(count)
        if self.size == 1:
            return list(work(rows))
        parts = self.run_on_all(lambda: [tensor.cpu() for tensor in work(rows)] if rows else [])
        return [torch.cat(column) for column in zip(*filter(None, parts), strict=True)]

    def sum(self, values: Tensor) -> Tensor:
        """Over the members. No gradient passes."""
        if self.size == 1:
            return values.detach()
        distributed.all_reduce(total := values.detach().clone())
        return total

    def mean(self, rows: Tensor) -> Tensor:
        """Of all members' rows, with the gradient of this member's own mean."""
        own = rows.mean(dim=0)
        if self.size == 1:
            return own
        return own - own.detach() + self.sum(rows.sum(dim=0)) / self.sum(own.new_tensor(len(rows)))

    def broadcast(self, tensors: Iterable[Tensor]) -> None:
        """Give these the leader's values."""
        for tensor in tensors if self.size > 1 else ():
            distributed.broadcast(tensor, 0)
