"""The Python API: a function for each command."""

from hdcnn_core.deploy import load, predict
from ray_jobs.planning import plan
from ray_jobs.running import run
from sweeps.commands.catalogue import catalogue
from sweeps.commands.describe import describe
from sweeps.commands.export import export, stage_tensors
from sweeps.commands.gc.collector import gc
from sweeps.commands.init.writing import init
from sweeps.commands.schema import schema
from sweeps.commands.status import status, statuses
from sweeps.report import write_report as report

__all__ = [
    "catalogue",
    "describe",
    "export",
    "gc",
    "init",
    "load",
    "plan",
    "predict",
    "report",
    "run",
    "schema",
    "stage_tensors",
    "status",
    "statuses",
]
