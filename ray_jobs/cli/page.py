"""Lines and tables on standard output, in which a user's words stay text."""

import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from ray_jobs.cli.description import printable


class Page:
    def __init__(self) -> None:
        if reconfigure := getattr(sys.stdout, "reconfigure", None):
            reconfigure(errors="backslashreplace")
        self._console = Console(markup=False, highlight=False, emoji=False)
        if not self._console.is_terminal:
            self._console.width = 1000  # a log or a pipe has no width to fold a table into

    def say(self, line: str = "") -> None:
        self._console.print(printable(line), soft_wrap=True)

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[str]], figures: bool = True) -> None:
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for heading in headings:
            table.add_column(heading, justify="right" if figures else "left", overflow="fold")
        for row in rows:
            table.add_row(*map(printable, row))
        self._console.print(table)
