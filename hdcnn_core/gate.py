"""How an HD-CNN chooses and weighs its components. It can be read without importing torch."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Gate:
    groups: Sequence[Sequence[int]] = ()
    """With none, the coarse component is the whole model."""
    beta: float | None = None
    """A component runs only where its group's weight B is at least 1/(βK)."""
    confidence: float | None = None
    """No component runs where the coarse one gives a class at least this probability."""
    blend: float = 0
    """The coarse component's own share of the answer. The paper gives it none."""
