from argparse import ArgumentParser, Namespace

from ray_jobs.cli.commands import DONE

KINDS = {
    "stages": "stages that no sweep refers to",
    "files": "stored files that no sweep refers to",
    "drafts": "half-written files",
    "checkpoints": "abandoned checkpoints",
    "scratch": "scratch folders",
    "cache": "cached archives and digests",
    "mlflow": "MLflow's reports and models of deleted sweeps",
}


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--yes", action="store_true", help="free it; without this, it is only shown")
    parser.add_argument("--hours", type=float, metavar="H", help="spare anything newer (default: 24)")


def main(args: Namespace) -> int:
    from rich.filesize import decimal

    from sweeps.commands.gc.collector import HOURS, gc

    found = gc(home=args.home, free=args.yes, hours=HOURS if args.hours is None else args.hours)
    for kind, words in KINDS.items():
        if sizes := [entry.size for entry in found.entries if entry.kind == kind]:
            print(f"{decimal(sum(sizes)):>10}  {words} ({len(sizes):,})")
    if not found.entries:
        print("Nothing to free.")
    elif args.yes:
        print(f"Freed {decimal(found.bytes)}.")
    else:
        print(f"{decimal(found.bytes)} can be freed; add --yes to do it.")
    if found.spared:
        more = ", or because a sweep is running" if found.running else "; see --hours"
        spared = decimal(sum(entry.size for entry in found.spared))
        print(f"{spared} more is spared for being under {found.hours:g} hours old{more}.")
    for note in found.notes:
        print(f"Not freed: {note}.")
    return DONE
