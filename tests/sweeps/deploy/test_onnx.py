import importlib
import json

import pytest
import torch

from hdcnn_core.deploy import load
from hdcnn_core.deploy.onnx_file import NO_TELEMETRY
from tests.sweeps.deploy.test_export import stored_test_split

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("kind", ["sure", "zca-ensemble", "dense"])
def test_onnx_runtime_agrees_with_torch_at_any_batch_size(swept, kind, tmp_path, monkeypatch):
    for name, value in NO_TELEMETRY.items():
        monkeypatch.setenv(name, value)
    path = swept.export(kind, tmp_path, onnx=True) / "model.onnx"
    session = importlib.import_module("onnxruntime").InferenceSession(path)
    pixels = stored_test_split(swept.home)[0]
    expected = load(tmp_path, precision="float32").probabilities(pixels)
    for count in (1, len(pixels)):
        [found] = session.run(["probabilities"], {"pixels": pixels[:count].numpy()})
        torch.testing.assert_close(torch.from_numpy(found), expected[:count], atol=1e-4, rtol=0)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == list("0123456789")
    assert b"onnx_graph.py" not in path.read_bytes()

    swept.export("base", tmp_path)
    assert not path.exists()
