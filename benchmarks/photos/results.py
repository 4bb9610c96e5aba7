"""Keeps the results in a JSON Lines file, and makes a Markdown table of them."""

import json
from datetime import datetime


class Skipped(Exception):
    """The contestant cannot run. The message says why."""


class Results:
    def __init__(self, file):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
        self.file = file

    def append(self, row, contestant, result):
        """Store the result, and return its line."""
        ended = datetime.now().astimezone().isoformat(timespec="seconds")
        line = json.dumps({"row": row, "contestant": contestant, **result, "ended": ended})
        with self.file.open("a") as file:
            print(line, file=file)
        return line

    def latest(self, row, contestant):
        """Return the last result of this contestant in this row, or an empty dictionary."""
        found = reversed([json.loads(line) for line in self.file.read_text().splitlines()])
        return next((each for each in found if (each["row"], each["contestant"]) == (row, contestant)), {})

    def table(self, rows, contestants):
        lines = ["| Row | Contestant | Test error | Seconds | Backbone | Size | Notes |", "|---" * 7 + "|"]
        for result in filter(None, (self.latest(row, name) for row in rows for name in contestants)):
            cells = (
                result["row"],
                result["contestant"],
                f"{result['test_error']:.2f}%" if "test_error" in result else "",
                f"{result['seconds']:.0f}" if "seconds" in result else "",
                *(str(result.get(name) or "").replace("|", r"\|") for name in ("backbone", "size", "note")),
            )
            lines.append(f"| {' | '.join(cells)} |")
        return "\n".join(lines)
