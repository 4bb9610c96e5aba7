"""Makes names short and safe to print."""

from collections.abc import Sequence


def short_list(names: Sequence[str], limit: int = 10) -> str:
    """Join the first few names with commas. A name with control characters is quoted."""
    listed = ", ".join(name if name.isprintable() else repr(name) for name in names[:limit])
    return listed + ", ..." * (len(names) > limit)


def printable(line: str) -> str:
    """Escape each character that a terminal would act on."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line)
