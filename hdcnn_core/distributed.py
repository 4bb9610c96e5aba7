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
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, count: int) -> range:
        """This member's run of `count` things. None is left out or repeated, and the leader has some."""
        return range(*(-(-count * rank // self.size) for rank in (self.rank, self.rank + 1)))

    def each[T](self, work: Callable[[], T]) -> list[T]:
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

    def led[T](self, work: Callable[[], T]) -> T:
        """The leader alone does the `work`, and all learn what came of it."""
        return self.each(work if self.leads else lambda: None)[0]  # type: ignore[return-value]

    def joined(self, count: int, work: Callable[[range], Sequence[Tensor]]) -> list[Tensor]:
        """Tensors with `count` rows, of which `work` gives this member's. Several give them on the CPU."""
        rows = self.share(count)
        if self.size == 1:
            return list(work(rows))
        parts = self.each(lambda: [tensor.cpu() for tensor in work(rows)] if rows else [])
        return [torch.cat(column) for column in zip(*filter(None, parts), strict=True)]

    def summed(self, values: Tensor) -> Tensor:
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
        return own - own.detach() + self.summed(rows.sum(dim=0)) / self.summed(own.new_tensor(len(rows)))

    def follow(self, tensors: Iterable[Tensor]) -> None:
        """Give these the leader's values."""
        for tensor in tensors if self.size > 1 else ():
            distributed.broadcast(tensor, 0)
