import os
from argparse import ArgumentParser, Namespace

from ray_jobs.cli.commands import DONE, FAILED, SOME_FAILED, sweep_arguments


def arguments(parser: ArgumentParser) -> None:
    sweep_arguments(parser)


def main(args: Namespace) -> int:
    from ray_jobs.ray_internals import AUTO_CONNECT_VARIABLE

    os.environ[AUTO_CONNECT_VARIABLE] = "0"  # Ray reads it on import
    from ray_jobs.running import run

    results = run(args.sweep, args.overrides, home=args.home, quiet=False)
    if not results.states["complete"]:
        return FAILED
    if results.states["failed"]:
        return SOME_FAILED
    return FAILED if results.problems else DONE
