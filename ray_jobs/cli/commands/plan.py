import json
from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from ray_jobs.cli.commands import DONE, sweep_arguments


def arguments(parser: ArgumentParser) -> None:
    sweep_arguments(parser)
    parser.add_argument(
        "--workers", type=int, metavar="N", help="for a cluster: N workers like this machine's"
    )
    parser.add_argument("--json", action="store_true", help="print all of it, as JSON")


def main(args: Namespace) -> int:
    from ray_jobs.planning import plan

    found = plan(args.sweep, args.overrides, home=args.home, workers=args.workers)
    if args.json:
        print(json.dumps(asdict(found)))
    else:
        from ray_jobs.cli.plan_text import print_plan

        print_plan(found)
    return DONE
