"""HDSWEEP_TEST_SKIP_NOTHING, by which CI notices that it has not installed something."""

import subprocess
import sys

import pytest

from tests.servers import ROOT

pytestmark = pytest.mark.slow

NO_PROGRAM = "from tests.servers import program\ndef test(): program('no-such-server')"
NO_MODULE = "import pytest\npytest.importorskip('no_such_module')"
NO_HARDWARE_OR_DATA = """import pytest
def test_gpu(): pytest.skip('needs a GPU')
def test_cpu(): pytest.skip('this CPU has no VNNI')
def test_data(real_data): assert False"""


@pytest.mark.parametrize(
    ("strict", "source", "code"),
    [("", NO_PROGRAM, 0), ("1", NO_PROGRAM, 1), ("1", NO_MODULE, 1), ("1", NO_HARDWARE_OR_DATA, 0)],
    ids=["user", "program", "module", "allowed"],
)
def test_in_ci_only_what_cannot_be_installed_may_be_skipped(tmp_path, strict, source, code):
    (tmp_path / "test_skipped.py").write_text(source)
    (tmp_path / "test_other.py").write_text("def test(): assert True")
    environment = {
        "PYTHONPATH": str(ROOT),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "HDSWEEP_TEST_SKIP_NOTHING": strict,
        "HDSWEEP_TEST_DATA": str(tmp_path / "absent"),
    }
    command = [sys.executable, "-m", "pytest", "-p", "tests.conftest"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    assert " skipped" in done.stdout
    assert ("test_skipped.py" in done.stdout.partition("SKIP_NOTHING:")[2]) == bool(code)
