import shutil
import sys
from dataclasses import replace

import pytest

from hdcnn_core.deploy import load
from hdcnn_core.deploy.own_code import collect_source
from hdcnn_core.deploy.package import Package
from hdcnn_core.errors import InputError
from hdcnn_core.user_code import source_digest
from sweeps.commands.export import export
from tests.samples import write_files
from tests.sweeps.deploy.digits import QUICK, error_on, write_digits
from tests.sweeps.inline import run_inline, small
from tests.sweeps.sources.test_external_backbones import own  # noqa: F401

pytestmark = pytest.mark.slow


def test_a_users_backbone_travels_with_its_model_and_runs_only_when_trusted(own):  # noqa: F811
    source, home, model = write_digits(own / "digits", sizes=[(8, 8)]), own / "home", own / "model"
    sweep = small(**QUICK, data={"source": str(source)}, model={"backbone": "mine.nets:Net"})
    recorded = run_inline(sweep, home).best["test_error"]
    files = export("small", model, home=home, onnx=True).files
    assert {name for name in files if name.endswith(".py")} == {"code/mine/nets.py", "code/mine/parts.py"}

    (own / "mine" / "parts.py").write_text("raise SystemExit")
    with pytest.raises(InputError, match="undo any edits"):
        export("small", own / "again", home=home)
    with pytest.raises(InputError, match=r"mine\.nets:Net.*--trust-code"):
        load(model)

    # Neither the current folder's module nor one that is already imported stands in for the model's.
    (imported := sys.modules["mine.nets"]).Net = None
    assert error_on(source / "test", model, trust_code=True) == recorded
    assert sys.modules["mine.nets"] is imported
    shutil.rmtree(own / "mine")
    for name in [name for name in sys.modules if name.startswith("mine")]:
        del sys.modules[name]
    assert error_on(source / "test", model, trust_code=True) == recorded

    (model / "code" / "mine" / "parts.py").write_text("raise SystemExit")
    with pytest.raises(InputError, match=r"parts\.py: is missing or has changed"):
        load(model, trust_code=True)


def test_code_in_any_other_model_never_runs(exported, tmp_path):
    package = Package.open(exported).including({"code/timm.py": b"raise SystemExit"})
    architecture = replace(package.description.architecture, backbone="timm/test_resnet")
    replace(package, description=replace(package.description, architecture=architecture)).write(tmp_path)
    with pytest.raises(InputError, match=r"cannot be built as it was exported .*install torch=="):
        load(tmp_path)


def test_an_export_does_not_take_the_users_own_source_for_its_copy(exported, tmp_path):
    """The next export to that folder would remove it."""
    source = write_files(tmp_path, {"code/nets.py": "mine"}) / "code" / "nets.py"
    package = Package.open(exported).including({"code/nets.py": source.read_bytes()})
    with pytest.raises(InputError, match=r"nets\.py would be overwritten"):
        package.write(tmp_path)
    Package.open(exported).write(tmp_path)
    assert source.exists()
    for _ in range(2):
        package.write(tmp_path / "elsewhere")


def test_an_installed_backbone_is_named_and_not_copied():
    copied, libraries = collect_source(backbone := "safetensors.torch:load", source_digest(backbone))
    assert (copied, {"safetensors", "torch"} - libraries) == ({}, set())
