"""The rows of the benchmark: a data set and a time."""

from typing import NamedTuple


class Row(NamedTuple):
    data: str
    """The option that gives the data set."""
    minutes: int
    shorter: str | None = None
    """The row whose sweep this one can continue."""
    small_images: bool = False
    """True where a net trained from scratch may beat a pretrained one."""

    @property
    def name(self):
        return f"{self.data}-{self.minutes}m"


ROWS = {
    row.name: row
    for row in (
        Row("grocery", 4),
        Row("grocery", 20, shorter="grocery-4m"),
        Row("flowers", 2),
        Row("cifar100", 30),
        Row("crc", 2, small_images=True),
        Row("fashion", 5, small_images=True),
    )
}
