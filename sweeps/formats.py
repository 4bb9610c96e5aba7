"""Formats numbers and lists for the report and the terminal."""

from collections.abc import Callable, Sequence
from typing import Any


def percent(error: float) -> str:
    return f"{error:.2f}%"


def accuracy(error: float) -> str:
    return f"{100 - error:.2f}"


def points(difference: float) -> str:
    return f"{difference:+.2f}".replace("-", "\N{MINUS SIGN}")


def operations(count: float) -> str:
    return _scaled(count, "FLOPs")


def size(count: float) -> str:
    return _scaled(count, "B")


def duration(seconds: float) -> str:
    """Return a time such as "0.4 s", "1 min 30 s" or "2 h 5 min"."""
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min {rest} s" if minutes else f"{round(seconds, 1) if seconds < 1 else rest:g} s"


def times(ratio: float) -> str:
    return f"{ratio:,.{1 if ratio < 100 else 0}f}×"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listing(names: Sequence[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def last_line(error: BaseException | str) -> str:
    """Return the last line of an error. In a traceback, that is the exception's type and message."""
    return str(error).strip().rpartition("\n")[2]


def _scaled(count: float, unit: str) -> str:
    rounded = float(f"{count:.3g}")
    power = min(4, (len(str(int(rounded))) - 1) // 3)
    return f"{rounded / 1000**power:g} {' kMGT'[power].strip()}{unit}"


def _or_blank(show: Callable[[float], str]) -> Callable[[float | None], str]:
    return lambda value: "" if value is None else show(value)


FILTERS: dict[str, Callable[..., Any]] = {
    **{
        show.__name__: _or_blank(show)
        for show in (percent, accuracy, points, operations, size, duration, times)
    },
    "counted": counted,
    "listing": listing,
}
