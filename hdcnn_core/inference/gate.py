"""How an HD-CNN chooses and weighs its components. It can be read without importing torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Gate:
    groups: Sequence[Sequence[int]] = ()
    """With none, the coarse component is the whole model."""
    beta: float | None = None
    """A component runs only where its group's weight B is at least 1/(βK)."""
    confidence: float | None = None
    """No component runs where the coarse one gives a class at least this probability."""
    mixture: Literal["paper", "by_class"] = "paper"
    """Equation 1 favours a class for lying in many groups. `by_class` does not: each component shares out
    its group's coarse probability, and a class gets the B-weighted mean over the components that hold it.
    """
