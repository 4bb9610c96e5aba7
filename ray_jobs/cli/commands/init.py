import shlex
from argparse import ArgumentParser, Namespace

from ray_jobs.cli.commands import DONE


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="SOURCE", help="a name such as cifar100, a folder, an archive, a CSV, Parquet"
    )
    parser.add_argument("--out", metavar="FILE", help="default: the source's name, with .yaml")


def main(given: Namespace) -> int:
    from ray_jobs.cli.console import Printer
    from sweeps.commands.init.writing import init

    path = str(init(given.source, out=given.out, home=given.home))
    rest = shlex.join(
        [f"./{path}" if path.startswith("-") else path, *["--home", given.home] * bool(given.home)]
    )
    page = Printer()
    page.say(f"Wrote {path}. To see its time and disk, and to run it:")
    for command in ("plan", "run"):
        page.say(f"  hdsweep {command} {rest}")
    return DONE
