"""Measures a model's time and memory."""

import itertools
import json
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import torch
from torch import nn
from torch.profiler import ProfilerActivity, profile

ROUNDS = 3


def median_seconds(setups: Sequence[Callable[[], Callable[[], object]]], device: torch.device) -> list[float]:
    """Return the median time of the function that each setup returns. The setups are not timed.

    They take turns, so that a busy machine slows them alike. The first round only warms up.
    """

    def now() -> float:
        if device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    def timed(run: Callable[[], object]) -> float:
        started = now()
        run()
        return now() - started

    rounds = [[timed(setup()) for setup in setups] for _ in range(1 + ROUNDS)]
    return [statistics.median(seconds[1:]) for seconds in zip(*rounds, strict=True)]


def resident_bytes(modules: Iterable[nn.Module]) -> int:
    """Return the bytes of these modules' parameters and buffers. Shared memory counts once."""
    tensors = (tensor for module in modules for tensor in (*module.parameters(), *module.buffers()))
    return sum({tensor.data_ptr(): tensor.untyped_storage().nbytes() for tensor in tensors}.values())


def peak_allocated_bytes(run: Callable[[], object], device: torch.device) -> int:
    """Return the peak of torch's allocated memory during `run`, above its level before."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        run()
        return torch.cuda.max_memory_allocated(device) - before
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        run()
    with tempfile.TemporaryDirectory() as folder:  # only the exported trace lists every allocation
        profiler.export_chrome_trace(trace := f"{folder}/trace.json")
        events = json.loads(Path(trace).read_bytes())["traceEvents"]
    changes = sorted((e for e in events if e.get("name") == "[memory]"), key=lambda event: event["ts"])
    return int(max(itertools.accumulate(event["args"]["Bytes"] for event in changes)))
