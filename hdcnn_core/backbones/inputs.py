"""The images that a library's net takes, and how its publisher prepares them. It does not load torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class InputSpec:
    """The backbone stage stores this, so that a trial's driver need not build the net."""

    interpolation: Literal["bilinear", "bicubic"] = "bilinear"
    crop: float = 1
    """The side of the publisher's centre crop, as a fraction of the image's."""
    smallest: int = 1
    multiple: int = 1
    """Each side must be a multiple of this."""
    only: int | None = None
    """The one side that works, if the net cannot be adapted to others."""
    every_block: bool = False
    """True if `families` can cut the net at each transformer or residual block."""
    built_for_size: bool = False
    """True if the net's position embeddings or windows depend on the size of its input."""

    def crop_for(self, size: int, stored: int) -> float:
        """Return the publisher's crop ratio, widened until it keeps `size` of the `stored` pixels."""
        return min(1, max(self.crop, size / stored))

    def advice(self, sides: Sequence[int]) -> str | None:
        """Return the sizes that would work instead of these sides, or None if they work."""
        if self.only:
            return None if set(sides) == {self.only} else f"give {self.only}"
        for side in sides:
            if side < self.smallest or side % self.multiple:
                below = side - side % self.multiple
                near = sorted({max(self.smallest, size) for size in (below, below + self.multiple)})
                examples = " or ".join(map(str, near))
                if self.multiple == 1:
                    return f"give at least {self.smallest}"
                return f"give a multiple of {self.multiple}, such as {examples}"
        return None
