"""The Python API: a function for each command."""

from hdcnn_core.deploy import load, predict
from ray_jobs.planning import plan
from ray_jobs.running import run
from sweeps.catalogue import catalogue
from sweeps.describe import describe
from sweeps.export import export
from sweeps.gc.collector import gc
from sweeps.report import write_report as report
from sweeps.schema import schema
from sweeps.starter.writing import init
from sweeps.status import status, statuses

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
    "status",
    "statuses",
]
