from argparse import ArgumentParser, Namespace

from ray_jobs.cli.commands import DONE, project_argument


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("names", nargs="+", metavar="NAME", help="a sweep in the home, or several to compare")
    parser.add_argument(
        "--out",
        metavar="FILE",
        help="default: report.html in the sweep's folder; for several, ./comparison.html",
    )
    project_argument(parser)


def main(args: Namespace) -> int:
    from sweeps.report import write_report

    print(write_report(*args.names, home=args.home, out=args.out, project=args.project))
    return DONE
