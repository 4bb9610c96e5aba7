import json
from argparse import ArgumentParser, Namespace

from ray_jobs.cli.commands import DONE, project_argument


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="a sweep; without one, a line for each")
    parser.add_argument("--json", action="store_true", help="print it as JSON")
    project_argument(parser)


def main(args: Namespace) -> int:
    from ray_jobs.cli.status_text import as_json, print_status, print_statuses
    from sweeps.commands.status import status, statuses

    if args.name is None:
        every = statuses(home=args.home)
        print(json.dumps([as_json(one) for one in every])) if args.json else print_statuses(every)
    else:
        one = status(args.name, home=args.home, project=args.project)
        print(json.dumps(as_json(one) | {"trials": one.trials})) if args.json else print_status(one)
    return DONE
