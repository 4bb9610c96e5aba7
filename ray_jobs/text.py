"""Makes names and errors short and safe to print."""

from collections.abc import Sequence


def short_list(names: Sequence[str], limit: int = 10) -> str:
    """Join the first few names with commas. A name with control characters is quoted."""
    listed = ", ".join(name if name.isprintable() else repr(name) for name in names[:limit])
    return listed + ", ..." * (len(names) > limit)


def printable(line: str) -> str:
    """Escape each character that a terminal would act on."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line)


def last_line(error: BaseException | str) -> str:
    """Return the last line of an error. In a traceback, that is the exception's type and message."""
    return str(error).strip().rpartition("\n")[2]
