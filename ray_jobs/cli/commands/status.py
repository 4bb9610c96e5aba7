import json
from argparse import ArgumentParser, Namespace

from ray_jobs.cli.commands import DONE, project_argument


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="a sweep; without one, a line for each")
    parser.add_argument("--json", action="store_true", help="print it as JSON")
    project_argument(parser)


def main(given: Namespace) -> int:
    from ray_jobs.cli.status_text import as_json, print_status, print_statuses
    from sweeps.commands.status import status, statuses

    if given.name is None:
        every = statuses(home=given.home)
        print(json.dumps([as_json(one) for one in every])) if given.json else print_statuses(every)
    else:
        one = status(given.name, home=given.home, project=given.project)
        print(json.dumps(as_json(one) | {"trials": one.trials})) if given.json else print_status(one)
    return DONE
