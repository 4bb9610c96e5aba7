"""Adds `model.onnx` to a package, after checking that ONNX Runtime agrees with torch."""

import importlib.util
import json
import logging
import os
import tempfile
import warnings
from pathlib import Path

import torch

from hdcnn_core.deploy.onnx_graph import FLOAT32, Graph
from hdcnn_core.deploy.package import Package
from hdcnn_core.deploy.predictor import Predictor
from hdcnn_core.errors import InputError

ONNX = "model.onnx"
NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1"}
TOLERANCE = 1e-3
"""The largest allowed difference in a probability."""


def with_onnx(package: Package) -> Package:
    if not all(map(importlib.util.find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise InputError("--onnx: needs more packages; run pip install 'hdcnn-sweeps[onnx]'")
    os.environ.update(NO_TELEMETRY)  # read on import, and the exporter may import it
    described = package.description
    shape = (3, *described.preprocessing.size, 3)
    pixels = torch.randint(256, shape, dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    with tempfile.TemporaryDirectory() as folder:
        program = _traced(Graph(package).eval(), pixels[:2], described.architecture.backbone)
        program.model.metadata_props["classes"] = json.dumps(described.classes)
        for node in program.model.graph.all_nodes():  # each holds a stack trace, with this machine's paths
            node.metadata_props.clear()
        program.save(path := Path(folder, ONNX))  # weights of over 1.5 GB go in a second file
        _check(path, Predictor(package, FLOAT32), pixels)
        return package.including({file.name: file.read_bytes() for file in Path(folder).iterdir()})


def _traced(graph: Graph, pixels: torch.Tensor, backbone: str) -> torch.onnx.ONNXProgram:
    for library in ("torch.onnx", "onnx_ir", "onnxscript"):  # their warnings are about their own internals
        logging.getLogger(library).setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                graph,
                (pixels,),
                input_names=["pixels"],
                output_names=["probabilities"],
                dynamic_shapes=({0: "batch"},),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise InputError(f"--onnx: torch cannot convert {backbone} ({cause}); leave it out") from error
    assert program
    return program


def _check(path: Path, predictor: Predictor, pixels: torch.Tensor) -> None:
    """Compare ONNX Runtime with torch at two batch sizes, neither of which was traced."""
    import onnxruntime  # type: ignore[import-untyped]

    onnxruntime.disable_telemetry_events()  # on Windows, the variable may not be read
    expected = predictor.probabilities(pixels)
    try:
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        found = [session.run(None, {"pixels": some.numpy()})[0] for some in (pixels[:1], pixels)]
    except Exception as error:  # its errors have no base class of their own
        raise InputError(f"--onnx: ONNX Runtime cannot run this model ({error}); leave it out") from error
    for given in map(torch.from_numpy, found):
        if not (gap := float((given - expected[: len(given)]).abs().max())) <= TOLERANCE:
            raise InputError(f"--onnx: a probability is {gap:.2g} away from torch's; leave it out")
