"""`hdsweep export` and `hdsweep predict`, in processes of their own."""

import csv
import io
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from hdcnn_core.deploy.package import Package
from tests.ray_jobs.process import Command

pytestmark = pytest.mark.slow

PREDICT = [sys.executable, "-m", "ray_jobs", "predict"]


def imported(command):
    lines = (line for line in command.err.splitlines() if line.startswith("import time:"))
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}


def test_export_needs_no_torch_and_predict_no_more_than_the_core(swept, tmp_path):
    row, watched = swept.rows["delta"], {"PYTHONPROFILEIMPORTTIME": "1", "CUDA_VISIBLE_DEVICES": ""}
    given = ["small", "--out", "m", "--trial", str(row["trial"]), "--home", str(swept.home)]
    exporting = Command(tmp_path, "export", *given, **watched)
    assert exporting.wait() == 0, exporting.err
    assert f"test_error {row['test_error']:.2f}%" in exporting.out
    assert imported(exporting) & {"torch", "ray", "mlflow", "sweeps"} == {"sweeps"}

    predicting = Command(
        tmp_path, "predict", "m", str(swept.test_images), "--precision", "float32", **watched
    )
    assert predicting.wait() == 0, predicting.err
    rows = list(csv.DictReader(io.StringIO(predicting.out)))
    assert 100 * sum(Path(r["path"]).parent.name != r["label"] for r in rows) / len(rows) == row["test_error"]
    assert imported(predicting) & {"torch", "ray", "mlflow", "optuna", "pydantic", "sweeps", "triton"} == {
        "torch"
    }


def test_an_onnx_export_is_quiet_and_opens_no_connection(swept, tmp_path):
    given = ["small", "--out", "m", "--onnx", "--home", str(swept.home)]
    command = Command(tmp_path, "export", *given).watched(sockets=True)
    assert (command.wait(), command.err, command.addresses) == (0, "", set())
    assert (tmp_path / "m" / "model.onnx").is_file()


def test_odd_names_stay_text_in_any_locale_and_a_bad_file_loses_no_other(swept, exported, tmp_path):
    package = Package.open(exported)
    classes = tuple(f'=猫,"{n}"' for n in range(10))
    replace(package, description=replace(package.description, classes=classes)).write(tmp_path / "m")
    (tmp_path / "in").mkdir()
    for name in ("=1+1.png", "in/é,\r.png", os.fsdecode(b"in/\xff.png"), "in/a.png"):
        shutil.copy(next(swept.test_images.rglob("*.png")), tmp_path / name)
    (tmp_path / "in" / "b.png").write_bytes((tmp_path / "in" / "a.png").read_bytes()[:60])
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = subprocess.run(
        [*PREDICT, "m", "gone\n\x1b.png", "in", "=1+1.png"], cwd=tmp_path, env=ascii_only, capture_output=True
    )
    header, *rows = csv.reader(io.StringIO(done.stdout.decode(), newline=""))
    assert (done.returncode, header) == (3, ["path", "label", "probability"])
    assert [path for path, _, _ in rows] == ["in/a.png", "in/é,\r.png", r"in/\xff.png", "./=1+1.png"]
    assert all(label[0] == "'" and label[1:] in classes and 0.1 <= float(p) <= 1 for _, label, p in rows)
    assert [line.split()[1] for line in done.stderr.decode().splitlines()] == [r"gone\n\x1b.png", "in/b.png"]


def test_nothing_to_classify_is_bad_input_and_a_closed_pipe_is_no_error(swept, exported, tmp_path):
    empty = subprocess.run([*PREDICT, exported, tmp_path], capture_output=True, text=True)
    assert (empty.returncode, empty.stdout) == (2, "")
    assert "no image could be read" in empty.stderr
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*PREDICT, exported, swept.test_images], **pipes) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
