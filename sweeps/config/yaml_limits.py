"""Refuses YAML that is nested too deeply, or whose aliases stand for too much, before any of it is built."""

from collections.abc import Iterable
from dataclasses import dataclass

from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent, Event, ScalarEvent

from hdcnn_core.errors import InputError

MAX_DEPTH = 32
MAX_ALIASED_VALUES, MAX_ALIASED_CHARACTERS = 100_000, 2**20


@dataclass
class _Size:
    """The size of a YAML node with its aliases written out."""

    values: int = 0
    characters: int = 0
    depth: int = 0

    def add(self, inner: _Size) -> None:
        self.values += inner.values
        self.characters += inner.characters
        self.depth = max(self.depth, inner.depth + 1)


def check_limits(events: Iterable[Event], origin: str) -> None:
    """Raise `InputError` at the first of the parser's events that passes a limit."""
    anchors: dict[str, _Size] = {}
    enclosing: list[_Size] = []
    aliased = _Size()
    for event in events:
        where = f"{origin}, line {event.start_mark.line + 1}"
        if isinstance(event, CollectionEndEvent):
            node = enclosing.pop()
        elif isinstance(event, AliasEvent):
            node = anchors.get(event.anchor, _Size())  # the loader refuses an unknown one
            if any(node is outer for outer in enclosing):
                raise InputError(f"{where}: *{event.anchor} stands for a value that contains it; remove it")
            aliased.add(node)
        elif isinstance(event, ScalarEvent | CollectionStartEvent):
            node = _Size(1, len(event.value)) if isinstance(event, ScalarEvent) else _Size(1, depth=1)
            if event.anchor:
                anchors[event.anchor] = node
        else:
            continue
        if len(enclosing) + node.depth > MAX_DEPTH:
            raise InputError(
                f"{where}: lists and mappings may be nested {MAX_DEPTH} deep at most; flatten it"
            )
        if aliased.values > MAX_ALIASED_VALUES or aliased.characters > MAX_ALIASED_CHARACTERS:
            raise InputError(
                f"{where}: aliases may stand for {MAX_ALIASED_VALUES:,} values and "
                f"{MAX_ALIASED_CHARACTERS:,} characters in all; use fewer"
            )
        if isinstance(event, CollectionStartEvent):
            enclosing.append(node)
        elif enclosing:
            enclosing[-1].add(node)
