"""Formats a data set's description for `hdsweep data`."""

from collections.abc import Iterator
from typing import Any

from ray_jobs.text import short_list


def description_lines(found: dict[str, Any]) -> Iterator[str]:
    classes, counts = found["classes"], found["class_counts"]["train"]
    yield f"Classes: {len(classes):,} ({short_list(classes)})"
    yield "Images:  " + ", ".join(f"{count:,} {split}" for split, count in found["splits"].items())
    sizes = ", ".join(f"{size} ({count:,})" for size, count in found["sizes"].items())
    yield f"Sizes:   {sizes}" + ", ..." * (sum(found["sizes"].values()) < sum(found["splits"].values()))
    ends = [
        f"{count:,} ({short_list([classes[counts.index(count)]])})" for count in (min(counts), max(counts))
    ]
    balance = "balanced" if min(counts) == max(counts) else f"from {ends[0]} to {ends[1]}"
    per_class = f"{found['images_a_class']:,.0f} training images per class"
    yield f"Balance: {per_class}, {balance}; a {found['shape']} data set"
    yield (
        f"Copies:  {found['copies']:,} within a split, {found['copies_across_splits']:,} across splits, "
        f"{found['conflicting_labels']:,} with different labels"
    )
    if found["groups"]:
        yield f"Groups:  {found['groups']:,}, of which {found['groups_across_splits']:,} in several splits"
    if found["left_out"]:
        yield f"Unused:  {len(found['left_out']):,} file(s) ({short_list(found['left_out'])})"
    yield f"Digest:  {found['digest']}"
