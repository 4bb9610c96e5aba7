import json
import sys
from argparse import ArgumentParser, Namespace

from ray_jobs.cli.commands import DONE
from ray_jobs.cli.description import lines


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="SOURCE", help="a name such as cifar100, a folder, an archive, a CSV, Parquet"
    )
    parser.add_argument("--group", help="as data.group: a column, or a regular expression on the path")
    parser.add_argument("--json", action="store_true", help="print all of it, as JSON")


def main(given: Namespace) -> int:
    from sweeps.commands.describe import describe

    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    found = describe(given.source, home=given.home, group=given.group)
    print(json.dumps(found) if given.json else "\n".join(lines(found)))
    return DONE
