"""Torch's private names are used in one module. They exist, and without them the public path is taken."""

import ast
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch import nn

from hdcnn_core import torch_private
from hdcnn_core.device import Compute
from hdcnn_core.inference import fusion
from hdcnn_core.user_code import OWN_PACKAGES
from tests.nets import seeded

ROOT = Path(__file__).parents[2]
OPS = {
    "mkldnn": ["_reorder_convolution_weight", "_convolution_pointwise"],
    "onednn": ["qconv_prepack", "qconv_pointwise"],
}
HOOKS = ["_forward_pre_hooks", "_forward_hooks"]
ALLOWED = {"_fields", "_replace", "_asdict", "_make"}
"""A named tuple's public methods."""
UNDOCUMENTED = re.compile(r"torch\.ops\b|\.kineto_results\b")

needs_onednn = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN")


def private_names(source):
    """Return the private names that a module imports from torch, or reads without defining them."""
    found = set(UNDOCUMENTED.findall(source))
    inherited = {name for name in dir(nn.Conv2d(1, 1, 1)) if re.match("_[a-z]", name)}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            paths = [f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".") for alias in node.names]
            found |= {path for path in paths if re.match(r"torch\b.*\.(_[^_]|ops\b)", path)}
        elif isinstance(node, ast.Attribute) and re.match("_[^_]", node.attr):
            is_own = re.search(rf"(def |self\.){node.attr}\b", source)
            if node.attr in inherited or not is_own:
                found.add(node.attr)
        elif isinstance(node, ast.Constant) and node.value in inherited:
            found.add(node.value)
    return found - ALLOWED


@pytest.mark.parametrize(
    "source",
    [
        "torch.cpu._is_vnni_supported()",
        "import torch._dynamo",
        "from torch import _C",
        "from torch import ops",
        "torch.ops.onednn.qconv_prepack",
        "layer._conv_forward(x)",
        "self._modules",
        "getattr(layer, '_forward_hooks')",
        "profiler.profiler.kineto_results",
    ],
)
def test_the_search_finds_each_kind_of_use(source):
    assert private_names(source)


def test_no_other_module_that_imports_torch_uses_a_private_name():
    sources = {path: path.read_text() for name in OWN_PACKAGES for path in (ROOT / name).rglob("*.py")}
    using = {
        path.relative_to(ROOT).as_posix(): names
        for path, source in sources.items()
        if re.search(r"^ *(import|from) torch", source, re.MULTILINE) and (names := private_names(source))
    }
    assert using == {"hdcnn_core/torch_private.py": {"torch.ops", *HOOKS, *OPS["mkldnn"]}}


@needs_onednn
@torch.no_grad()
@pytest.mark.parametrize("activation", [None, *(kind() for kind in torch_private.ACTIVATIONS)], ids=str)
def test_the_packed_convolution_exists_and_agrees_with_torchs(activation):
    layer, inputs = nn.Conv2d(4, 6, 3, 2, 1, 3, 2), torch.randn(2, 4, 9, 9, generator=seeded())
    run = torch_private.packed_convolution(layer, layer.weight, layer.bias, activation, inputs.shape)
    torch.testing.assert_close(run(inputs), (activation or nn.Identity())(layer(inputs)))


@needs_onednn
def test_the_int8_convolution_exists_and_agrees_with_torchs():
    layer, scales = nn.Conv2d(4, 6, 3, 2, 1, 3, 2), torch.arange(1.0, 7)
    # Small values, since without VNNI large sums saturate.
    weight = torch.randint(-9, 9, layer.weight.shape, dtype=torch.int8, generator=seeded())
    inputs = torch.randint(99, (2, 4, 9, 9), dtype=torch.uint8, generator=seeded())
    found = torch_private.int8_convolution(layer, weight, scales, inputs.shape)(inputs, torch.float32)
    expected = nn.functional.conv2d(inputs.float(), weight * scales.view(-1, 1, 1, 1), None, 2, 1, 3, 2)
    torch.testing.assert_close(found, expected)


@torch.no_grad()
@pytest.mark.parametrize(("namespace", "name"), [(space, name) for space in OPS for name in OPS[space]])
def test_without_an_op_the_public_convolution_runs(namespace, name, monkeypatch):
    torch.manual_seed(0)
    net, inputs = nn.Sequential(nn.Conv2d(64, 4, 3), nn.ReLU()).eval(), torch.rand(2, 64, 5, 5)
    others = {other: pytest.fail for other in OPS[namespace] if other != name}
    monkeypatch.setattr(torch.ops, namespace, SimpleNamespace(**others))
    monkeypatch.setattr(fusion, "cpu_has", lambda instructions: True)
    int8 = namespace == "onednn"
    with Compute(inputs.device, torch.float32 if int8 else torch.bfloat16).autocast():
        expected = net(inputs)
        assert net in fusion.fuse(net, int8)
        assert torch.equal(net(inputs), expected)


@pytest.mark.parametrize("name", HOOKS)
def test_a_layer_whose_hooks_cannot_be_checked_is_not_fused(name):
    layer = nn.Linear(2, 2).eval()
    assert not torch_private.may_have_hooks(layer)
    delattr(layer, name)
    assert fusion.fuse(layer) == []
