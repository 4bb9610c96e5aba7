import re
import signal
import subprocess
import sys

import pytest

from sweeps.engine.home import Home
from sweeps.tracking.store import open_client
from tests.ray_jobs.process import Command, states, stored
from tests.samples import OWN_BACKBONE, pictures, write_data_set, write_files, write_parquet

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("hierarchy: {gama: 2}", "hierarchy.gama: .* hierarchy.gamma"),
        ("seed: 1\nseed: 2", 'line 2: duplicate key "seed"'),
        ("space: {hierarchy.K: [2, 11]}", "hierarchy.K: 11 is above the 10 classes .* use 10 or less"),
        ("data: {source: pictures}\nhierarchy: {K: 5}", "hierarchy.K: 5 is above the 4 classes"),
        ("space: {pq: [{s: 2, k: 512}]}", "pq.k: 512 .* 256"),
        ("data: {source: nowhere}", "data.source: .*nowhere does not exist or is empty; give"),
        ("data: {source: ~nowhere/x}", "data.source: .* does not exist"),
        ("data: {source: pictures, classes: [ant, bees]}", "data.classes: .* did you mean bee"),
        ("data: {source: broken.parquet}", "row 20 of .*broken.parquet"),
        ("hierarchy: {groups: [[0, 1], [2, 3]]}", "hierarchy.groups: the class '4' and 5 more"),
        ("model: {backbone: 'nowhere:Net'}", "model.backbone: no module nowhere"),
        (None, "sweep.yaml: no such file"),
    ],
)
def test_bad_input_gets_one_line_and_exit_code_2_before_anything_heavy_loads(tmp_path, content, message):
    write_data_set(tmp_path / "pictures", train=5)
    encoded, labels = pictures(5)
    write_parquet(tmp_path / "broken.parquet", [*encoded, b"?"], [*labels, 0])
    if content:
        (tmp_path / "sweep.yaml").write_text(content)
    for heavy in ("torch", "ray", "mlflow"):
        (tmp_path / f"{heavy}.py").write_text("raise SystemExit(99)")
    command = Command(tmp_path, "run", "sweep.yaml")
    assert command.wait() == 2, command.err
    [line] = [line for line in command.err.splitlines() if not line.endswith("reading the data")]
    assert re.match(f"hdsweep: .*{message}", line)


def test_what_runs_on_the_head_does_not_import_torch():
    check = (
        "import sys, ray_jobs.execution.tuning, ray_jobs.execution.group; sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_diverged_and_infeasible_points_neither_stop_nor_win_a_search_that_exhausts_its_space(
    hdsweep, tmp_path
):
    write_data_set(tmp_path / "pictures", train=40, test=5)
    (tmp_path / "rough.yaml").write_text("""
        data: {source: pictures, classes: 3, per_class: 30}
        model: {backbone: tiny}
        base: {epochs: 8, batch_size: 16}
        space:
          base.lr: [1e-2, 1e12]
          pq: [null, {s: 4, k: 8}, {s: 2, k: 256}]
        search: {sampler: tpe, trials: 50, objectives: [val_error, flops], constraints: {model_bytes: 5e5}}
    """)
    command = hdsweep("run", "rough.yaml", "--home", "home", "fine.epochs=1")
    assert command.wait() == 0, command.err
    rows, summary, built = stored(tmp_path, "rough")
    assert states(tmp_path, "rough") == {"complete": 2, "diverged": 3, "infeasible": 1}
    assert {row["base.lr"] for row in rows if row["state"] == "diverged"} == {1e12}
    assert built["base"] == 2
    best = rows[summary["best_trial"]]
    assert (best["base.lr"], best["pq"]) == (0.01, '{"k": 8, "s": 4}')
    assert "pq.k: 256 is above the 64 rows" in command.out


def test_a_run_in_which_no_trial_completed_exits_1(hdsweep, tmp_path):
    command = hdsweep("run", "quickstart", "space={}", "base.lr=1e12")
    assert command.wait() == 1, command.err
    assert states(tmp_path, "quickstart") == {"diverged": 1}
    assert "No model to recommend: no trial completed" in command.out


def test_a_backbone_in_the_current_folder_runs_on_the_workers_with_variants_and_controls(hdsweep, tmp_path):
    write_files(tmp_path, OWN_BACKBONE)
    (tmp_path / "own.yaml").write_text("""
        data: {per_class: 40}
        model: {backbone: "mine.nets:Net"}
        base: {epochs: 3, batch_size: 32}
        variants: {tuned: {finetune.iterations: 2}}
        controls: [equal_compute, int8]
    """)
    command = hdsweep("run", "own.yaml")
    assert command.wait() == 0, command.err
    rows, _, built = stored(tmp_path, "own")
    assert [row["variant"] for row in rows[:4]] == [None, "tuned", "equal_compute", "int8"]
    assert (built["backbone"], built["base"], built["finetune"]) == (1, 2, 1)
    for row in rows[1:]:
        assert re.search(rf"{row['variant']} +{row['val_error']:.2f}% +{row['test_error']:.2f}%", command.out)
    assert command.calls == {"local"}


def test_a_stopped_run_leaves_nothing_behind_and_goes_on(hdsweep, tmp_path):
    arguments = ["run", "quickstart", "space={base.iterations: [20, 1000000]}", "search.seed=1"]
    command = hdsweep(*arguments).watched()
    command.until(lambda: re.search(r"base \d+%", command.err))
    second = hdsweep(*arguments)
    assert second.wait() == 2
    assert "already running" in second.err

    command.process.send_signal(signal.SIGTERM)
    assert command.wait() == 128 + signal.SIGTERM, command.err
    assert command.until(lambda: not command.survivors(), seconds=20)
    _, summary, _ = stored(tmp_path, "quickstart")
    assert open_client(Home.open(tmp_path / "home")).get_run(summary["mlflow_run_id"]).info.status == "KILLED"
    manifests = (tmp_path / "home" / "store" / "manifests").glob("base-*")
    assert not any('"iterations":1000000' in path.read_text() for path in manifests)

    again = hdsweep("run", "quickstart", "space={base.iterations: [20]}")
    assert again.wait() == 0, again.err
    assert states(tmp_path, "quickstart") == {"complete": 1}


def test_losing_the_coordinator_ends_the_run_with_exit_code_1(hdsweep):
    command = hdsweep("run", "quickstart", "base.iterations=1000000").watched()
    command.until(lambda: any("RayTrainWorker" in title for title in command.titles))
    [coordinator] = [p for p in command.survivors() if "".join(p.cmdline()).startswith("ray::Coordinator")]
    coordinator.kill()
    assert command.wait() == 1
    assert re.search(r"hdsweep: Ray gave up after \d of 24 trials", command.err)
