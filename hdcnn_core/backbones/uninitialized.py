"""Builds nets without drawing the random weights that stored ones are about to replace."""

import contextlib
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

_DRAWS = (Tensor.uniform_, Tensor.normal_, nn.init.uniform_, nn.init.normal_, nn.init.kaiming_uniform_)
_TRUNCATION = (Tensor.erfinv_, Tensor.mul_, Tensor.add_, Tensor.clamp_)
"""The steps by which timm turns a uniform draw into a truncated normal one."""


class _ZeroWeights(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.zeroed: Tensor | None = None

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        target = args[0] if args else kwargs.get("tensor")
        if isinstance(target, nn.Parameter):
            if func in _DRAWS:
                self.zeroed = target
                target.detach().zero_()
                return target
            if func in _TRUNCATION and target is self.zeroed:
                return target
        return func(*args, **kwargs)


def skipping_initialization(skip: bool = True) -> contextlib.AbstractContextManager[Any]:
    """Return a context in which a new layer's random parameters are zeros. Buffers are computed as usual.

    No random numbers are drawn for them, so seeded code that follows gets other numbers than without it.
    """
    return _ZeroWeights() if skip else contextlib.nullcontext()
