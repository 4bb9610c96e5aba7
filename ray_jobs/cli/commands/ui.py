from argparse import ArgumentParser, Namespace

from ray_jobs.cli.commands import DONE


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=5000, help="default: %(default)s")


def main(args: Namespace) -> int:
    from ray_jobs.cli.ui import serve

    serve(args.home, args.port)
    return DONE
