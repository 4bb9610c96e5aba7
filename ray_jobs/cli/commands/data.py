import json
import sys
from argparse import ArgumentParser, Namespace

from ray_jobs.cli.commands import DONE
from ray_jobs.cli.data_text import description_lines


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="SOURCE", help="a name such as cifar100, a folder, an archive, a CSV, Parquet"
    )
    parser.add_argument("--group", help="as data.group: a column, or a regular expression on the path")
    parser.add_argument("--json", action="store_true", help="print all of it, as JSON")


def main(args: Namespace) -> int:
    from sweeps.commands.describe import describe

    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    found = describe(args.source, home=args.home, group=args.group)
    print(json.dumps(found) if args.json else "\n".join(description_lines(found)))
    return DONE
