"""Times each command, and the Python API, on inputs that are unlike CIFAR-100.

    python benchmarks/commands.py [CASE ...]

Training is kept short, so that all else shows. Each figure is one run, in seconds.
"""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path

from patterns import write_folder
from processes import hdsweep, in_a_new_process

CASES = {
    "small": (
        (200, 10, 20, 20),
        {"model": {"backbone": "tiny"}, "space": {"hierarchy.K": [2, 3], "gating.beta": [1, 4]}},
    ),
    "photos": (
        (2000, 10, 320, 240),
        {
            "data": {"source": "images", "size": 96},
            "model": {"backbone": "compact", "width": 0.5},
            "base": {"epochs": 1},
            "fine": {"epochs": 1},
            "space": {"hierarchy.K": [2, 3], "pq": [None, {"s": 2, "k": 64}]},
        },
    ),
    "classes": (
        (30_000, 1000, 16, 16),
        {
            "model": {"backbone": "tiny"},
            "base": {"epochs": 2},
            "hierarchy": {"K": 89, "gamma": 5, "max_size": 200},
            "fine": {"iterations": 4},
            "space": {"pq": [None, {"s": 2, "k": 16}], "gating.beta": [1, 2, 4, 8]},
        },
    ),
    "head": (
        (2000, 10, 40, 40),
        {
            "study": "fc",
            "model": {"backbone": "cnn2", "width": 0.25},
            "base": {"epochs": 2},
            "space": {"model.head": [[], [4096], [4096, 4096]]},
        },
    ),
}
"""The images' count, classes, width and height; and the sweep."""
COMMANDS = {
    "list": "list",
    "data": "data images",
    "init": "init images --out started.yaml",
    "plan": "plan case.yaml",
    "run": "run case.yaml",
    "run again": "run case.yaml",
    "status": "status case",
    "report": "report case",
    "export": "export case --out model",
    "predict": "predict model images",
    "gc": "gc",
}


def through_the_api(folder):
    """In a home of its own, and in one process, so each import is paid for once."""
    os.chdir(folder)
    os.environ["HDSWEEP_HOME"], started = "api-home", time.perf_counter()
    from ray_jobs import api

    seconds = {"import": time.perf_counter() - started}
    calls = [
        api.catalogue,
        lambda: api.describe("images"),
        lambda: api.init("images", out="api.yaml"),
        lambda: api.plan("case.yaml"),
        *[lambda: api.run("case.yaml")] * 2,
        lambda: api.status("case"),
        lambda: api.report("case"),
        lambda: api.export("case", "api-model"),
        lambda: list(api.predict("api-model", "images")),
        api.gc,
    ]
    for name, call in zip(COMMANDS, calls, strict=True):
        started = time.perf_counter()
        call()
        seconds[name] = time.perf_counter() - started
    return seconds


def measure(name, folder):
    images, sweep = CASES[name]
    write_folder(folder / "images", *images)
    (folder / "case.yaml").write_text(json.dumps({"data": {"source": "images"}} | sweep))
    print("{}: {:,} images in {:,} classes, {}×{}".format(name, *images))
    commands = {}
    for command, line in COMMANDS.items():
        commands[command] = hdsweep(*line.split(), "--home", "home", folder=folder).seconds
        if command == "run":
            stages = json.loads((folder / "home/sweeps/case/summary.json").read_text())["stages"]
    for call, seconds in in_a_new_process(through_the_api, folder).items():
        print(f"  {call:10} {f'{commands[call]:.1f}' if call in commands else '':>6}   API {seconds:6.1f}")
    built = {stage: count["seconds"] for stage, count in stages.items() if count["built"]}
    print(
        f"  the run's stages: {sum(built.values()):.1f};", *(f"{stage} {s:.1f}" for stage, s in built.items())
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", metavar="CASE", nargs="*", help=", ".join(CASES))
    for case in parser.parse_args().cases or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            measure(case, Path(scratch))
