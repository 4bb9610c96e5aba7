"""A digest of Python source that ignores comments, docstrings, formatting and the Python version.

`ast.dump` would not do: its text, and the nodes of an f-string, differ between versions.
"""

import ast
import hashlib
import itertools
from collections import deque
from typing import Any

IGNORED_FIELDS = ("ctx", "type_comment", "type_ignores")


def syntax_digest(tree: ast.AST) -> str:
    """Return the SHA-256 of a syntax tree. It is walked without recursion, since a long sum nests deeply."""
    digest = hashlib.sha256()
    waiting: deque[Any] = deque([tree])
    while waiting:
        item = waiting.popleft()
        if isinstance(item, ast.Constant):
            # `repr` of text depends on the Unicode version, and refuses a very long integer.
            line = f"={hex(item.value) if type(item.value) is int else ascii(item.value)}"
        elif isinstance(item, ast.AST):
            fields = _fields(item)
            line = f"{type(item).__name__}({','.join(fields)})"
            waiting += fields.values()
        elif isinstance(item, list):
            line = f"[{len(item)}]"
            waiting += item
        else:
            line = ascii(item)
        digest.update(f"{line}\n".encode())
    return digest.hexdigest()


def _fields(node: ast.AST) -> dict[str, Any]:
    """Return the fields that decide what a node does. Empty ones are left out, as new versions add some."""
    if isinstance(node, ast.JoinedStr):
        return {"values": _merged_text(node.values)}
    fields = {name: value for name, value in sorted(ast.iter_fields(node)) if name not in IGNORED_FIELDS}
    for name, value in fields.items():
        if isinstance(value, list):
            fields[name] = [inner for inner in value if not _does_nothing(inner)]
    return {name: value for name, value in fields.items() if value not in (None, [])}


def _does_nothing(node: Any) -> bool:
    """True for a docstring, and for the `pass` or `...` that one may replace."""
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def _merged_text(parts: list[ast.expr]) -> list[ast.expr]:
    """Return an f-string's parts with adjacent text joined and empty text dropped."""
    merged: list[ast.expr] = []
    for is_text, run in itertools.groupby(parts, lambda part: isinstance(part, ast.Constant)):
        if not is_text:
            merged += run
        elif text := "".join(map(ast.literal_eval, run)):
            merged.append(ast.Constant(text))
    return merged
