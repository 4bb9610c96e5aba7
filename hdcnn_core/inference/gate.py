"""The settings by which an HD-CNN chooses and weighs its components. Importing this does not load torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Gate:
    groups: Sequence[Sequence[int]] = ()
    """The classes of each group. Without groups, the coarse component is the whole model."""
    beta: float | None = None
    """A component runs only where its group's weight B is at least 1/(βK)."""
    confidence: float | None = None
    """No component runs where the coarse one gives a class at least this probability."""
    mixture: Literal["paper", "by_class"] = "paper"
    """`paper` is equation 1, which favours a class that lies in many groups.

    With `by_class`, each component divides its group's coarse probability among its classes, and a class gets
    the B-weighted mean over the components that hold it.
    """
