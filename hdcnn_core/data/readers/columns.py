"""Picks a table's columns."""

from collections.abc import Sequence

from hdcnn_core.errors import InputError


def label_column(candidates: Sequence[str], file: str) -> str:
    return "fine_label" if "fine_label" in candidates else only_column(candidates, "label", file)


def only_column(candidates: Sequence[str], kind: str, file: str) -> str:
    if len(candidates) != 1:
        found = " and ".join(candidates) or "none"
        raise InputError(
            f"data.source: {file} must have one {kind} column, and has {found}; "
            f"call that one {kind}, and rename or remove the others"
        )
    return candidates[0]
