"""Names, times and data sets, as they are put for people."""

from collections.abc import Iterator, Sequence
from typing import Any

SHOWN = 10


def lines(found: dict[str, Any]) -> Iterator[str]:
    classes, counts = found["classes"], found["class_counts"]["train"]
    yield f"Classes: {len(classes):,} ({some(classes)})"
    yield "Images:  " + ", ".join(f"{count:,} {split}" for split, count in found["splits"].items())
    sizes = ", ".join(f"{size} ({count:,})" for size, count in found["sizes"].items())
    yield f"Sizes:   {sizes}" + ", ..." * (sum(found["sizes"].values()) < sum(found["splits"].values()))
    ends = [f"{count:,} ({some([classes[counts.index(count)]])})" for count in (min(counts), max(counts))]
    balance = "balanced" if min(counts) == max(counts) else f"from {ends[0]} to {ends[1]}"
    yield f"A class: {found['images_a_class']:,.0f} training images, {balance}; a {found['shape']} data set"
    yield (
        f"Copies:  {found['copies']:,} within a split, {found['copies_across_splits']:,} across splits, "
        f"{found['conflicting_labels']:,} with different labels"
    )
    if found["groups"]:
        yield f"Groups:  {found['groups']:,}, of which {found['groups_across_splits']:,} in several splits"
    if found["left_out"]:
        yield f"Unused:  {len(found['left_out']):,} file(s) ({some(found['left_out'])})"
    yield f"Digest:  {found['digest']}"


def some(names: Sequence[str], shown: int = SHOWN) -> str:
    """A name is escaped if it holds anything that a terminal would act on."""
    listed = ", ".join(name if name.isprintable() else repr(name) for name in names[:shown])
    return listed + ", ..." * (len(names) > shown)


def printable(line: str) -> str:
    """With an escape in place of each character that a terminal would act on."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line)


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return (
        f"{hours} h {minutes} min" if hours else f"{minutes} min {seconds} s" if minutes else f"{seconds} s"
    )
