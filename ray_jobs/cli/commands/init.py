import shlex
from argparse import ArgumentParser, Namespace

from ray_jobs.cli.commands import DONE


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="SOURCE", help="a name such as cifar100, a folder, an archive, a CSV, Parquet"
    )
    parser.add_argument(
        "--budget", metavar="TIME", help="how long the sweep may run, such as 90s or 2h; default: 10m"
    )
    parser.add_argument("--out", metavar="FILE", help="default: the source's name, with .yaml")


def main(args: Namespace) -> int:
    from ray_jobs.cli.console import Printer
    from sweeps.commands.init.writing import DEFAULT_BUDGET, init

    path = str(
        init(
            args.source,
            budget=DEFAULT_BUDGET if args.budget is None else args.budget,
            out=args.out,
            home=args.home,
        )
    )
    rest = shlex.join(
        [f"./{path}" if path.startswith("-") else path, *["--home", args.home] * bool(args.home)]
    )
    printer = Printer()
    printer.say(f"Wrote {path}. To see its time and disk, and to run it:")
    for command in ("plan", "run"):
        printer.say(f"  hdsweep {command} {rest}")
    return DONE
