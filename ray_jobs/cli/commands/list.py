import json
from argparse import ArgumentParser, Namespace

from ray_jobs.cli.commands import DONE


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--schema", action="store_true", help="print the JSON Schema of sweep files instead")


def main(given: Namespace) -> int:
    if given.schema:
        from sweeps.commands.schema import schema

        print(json.dumps(schema(), indent=1))
        return DONE
    from ray_jobs.cli.console import Printer
    from sweeps.commands.catalogue import catalogue

    page, found = Printer(), catalogue()
    page.say(f"Sweeps, for hdsweep run NAME, or to copy from {found.folder}:")
    page.table(("name", "purpose"), found.sweeps.items(), numeric=False)
    page.say(f"Backbones, for model.backbone: {', '.join(found.backbones)}")
    page.say("  or timm/NAME, torchvision/NAME, or your own as module:function")
    page.say(f"Data sets, for data.source: {', '.join(found.data_sets)}")
    page.say("  or your own folder, archive, CSV or Parquet")
    return DONE
