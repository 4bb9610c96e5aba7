"""An export takes the place of a damaged one, and loses nothing that a user may have written."""

import itertools
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from hdcnn_core.deploy.package import Package
from hdcnn_core.errors import InputError
from tests.samples import write_files
from tests.sweeps.deploy.test_export import contents

pytestmark = pytest.mark.slow

DAMAGE = {
    "missing": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:5]),
    "changed": lambda path: path.write_bytes(b"\xff" + path.read_bytes()[1:]),
}
FILES = ["model.json", "base-*", "fine-*", "model.onnx", "code/nets.py"]


@pytest.fixture(scope="module")
def package(exported):
    return Package.open(exported).including({"model.onnx": b"a whole graph", "code/nets.py": b"width = 16"})


def check_repair(package, folder, damage):
    package.write(folder)
    whole = contents(write_files(folder, {"notes.txt": "mine", "model.json.bak": "mine too"}))
    edits = []
    for pattern, kind in damage.items():
        DAMAGE[kind](path := min(folder.glob(pattern)))
        edits += [path.read_bytes()] if kind == "changed" else []
    package.write(folder)
    after = contents(folder)
    assert whole.items() <= after.items()
    assert all(edit in after.values() for edit in edits)
    package.write(folder)
    assert contents(folder) == after
    return after.keys() - whole.keys()


@pytest.mark.parametrize(("pattern", "kind"), list(itertools.product(FILES, DAMAGE)))
def test_each_kind_of_damage_to_each_file(package, tmp_path, pattern, kind):
    kept = check_repair(package, tmp_path, {pattern: kind})
    if pattern in FILES[1:4]:
        assert len(kept) == (kind == "changed")


@given(st.dictionaries(st.sampled_from(FILES), st.sampled_from(list(DAMAGE))))
def test_damage_to_several_files(package, damage):
    assume(not damage.keys() >= set(FILES[:3]))  # or nothing may show that the folder was an export
    with tempfile.TemporaryDirectory() as folder:
        check_repair(package, Path(folder), damage)


def test_a_users_file_beside_a_whole_export_is_not_taken_for_damage(package, exported, tmp_path):
    folder = write_files(shutil.copytree(exported, tmp_path / "out"), {"model.onnx": "mine"})
    before = contents(folder)
    with pytest.raises(InputError, match=r"model\.onnx would be overwritten"):
        package.write(folder)
    assert contents(folder) == before
