"""Prints lines, tables and a display that updates in place, on a terminal or in a notebook."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO

from rich import box
from rich.console import Console, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from ray_jobs.text import printable

type Redraw = Callable[[RenderableType], None]


def in_notebook() -> bool:
    return Console().is_jupyter


class Printer:
    """Prints to a stream, by default standard output. Markup and control characters are shown as text."""

    def __init__(self, stream: TextIO | None = None, quiet: bool = False) -> None:
        if reconfigure := getattr(stream or sys.stdout, "reconfigure", None):
            reconfigure(errors="backslashreplace")
        self._console = Console(
            file=stream,
            quiet=quiet,
            markup=False,
            highlight=False,
            emoji=False,
            force_jupyter=False,  # or each line would be an output of its own
            force_terminal=False if in_notebook() else None,  # a kernel sets FORCE_COLOR
        )
        if not self._console.is_terminal:
            self._console.width = 1000  # a log or a pipe has no width to fold a table into

    def say(self, line: str = "") -> None:
        self._console.print(printable(line), soft_wrap=True)

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[str]], numeric: bool = True) -> None:
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for heading in headings:
            table.add_column(heading, justify="right" if numeric else "left", overflow="fold")
        for row in rows:
            table.add_row(*map(printable, row))
        self._console.print(table)

    @contextmanager
    def live(self, first_line: str) -> Iterator[Redraw | None]:
        """Show a display until the block ends. Yield its redraw function, or None for a plain stream."""
        if self._console.is_interactive:
            with Live(
                Text(first_line),
                console=self._console,
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            ) as live:
                yield lambda content: live.update(content, refresh=True)
        elif in_notebook() and not self._console.quiet:
            from IPython.display import display  # rich's `Live` would need ipywidgets

            handle = display(Text(first_line), display_id=True)
            try:
                yield handle.update
            finally:
                handle.update({"text/plain": ""}, raw=True)
        else:
            yield None
