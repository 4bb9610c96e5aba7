import json
import os
import shutil
import tempfile
import time
import uuid
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import fs

from hdcnn_core.errors import InputError
from sweeps.commands.gc import collector
from sweeps.commands.gc.collector import find, gc, remove_manifests, remove_rest
from sweeps.engine.home import Home
from sweeps.engine.store import File, Request
from sweeps.run.progress import PROGRESS, Progress
from sweeps.stages.hierarchy import HierarchyStage
from tests.samples import write_files
from tests.sweeps.inline import built, run_inline, small
from tests.sweeps.test_upgrade import FIELDS

DRAFT = "." + "a" * 32
CHECKPOINT = "base-1-" + "b" * 64


@pytest.fixture(autouse=True)
def no_wait(monkeypatch):
    monkeypatch.setattr(collector, "ADOPTION_SECONDS", 0)


def stage(home, sweep, number, content=None, parts=(), inputs=()):
    request = Request(HierarchyStage(K=number, gamma=None, seed=0), {d: d for d in inputs})
    pieces = [(str(n), part) for n, part in enumerate(parts)]
    return home.store(sweep).publish(request.artifact(), content or b"%d" % number, pieces)


def age(folder, hours=48):
    for path in folder.rglob("*"):
        os.utime(path, (then := time.time() - 3600 * hours, then))


def names(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


CONTENT = st.sampled_from([b"a", b"b", b"c", b"d", b"e", b"f"])
SWEEP = st.sampled_from(["kept", ".hidden", "dropped", None])


@given(st.lists(st.tuples(SWEEP, st.integers(1, 6), CONTENT, st.lists(CONTENT, max_size=2)), max_size=8))
def test_it_frees_exactly_what_no_sweep_refers_to(stages):
    with tempfile.TemporaryDirectory() as folder:
        home = Home.open(folder)
        made = [(row[0], stage(home, *row)) for row in stages]
        shutil.rmtree(home.local_folder("dropped"), ignore_errors=True)
        age(home.path)
        before = names(home.path)
        shown = gc(home=folder)
        assert names(home.path) == before
        assert gc(home=folder, free=True).bytes == shown.bytes
        kept = [artifact for sweep, artifact in made if sweep in ("kept", ".hidden")]
        wanted = {f"files/{file.digest}" for a in kept for file in (a, *a.parts.values())}
        assert names(home.path / "store") == wanted | {f"manifests/{a.key}.json" for a in kept}


def test_a_pin_keeps_its_own_file_and_its_inputs_whatever_the_manifest_says(tmp_path):
    home = Home.open(tmp_path)
    earlier = home.store().write(b"an input")
    mine = stage(home, "mine", 1, b"mine", inputs=[earlier.digest])
    (tmp_path / "store" / "manifests" / f"{mine.key}.json").unlink()
    stage(home, None, 1, b"a rival's", inputs=[earlier.digest])
    assert gc(home=tmp_path, free=True, hours=0).entries == []
    assert home.store("mine").read(home.store("mine").find(mine.key).digest) == b"mine"


def test_it_spares_what_is_recent_and_the_old_file_of_a_recent_stage(tmp_path):
    home = Home.open(tmp_path)
    old, new = stage(home, None, 1), stage(home, None, 2)
    age(tmp_path)
    (tmp_path / "store" / "manifests" / f"{new.key}.json").touch()
    shard = home.store().write(b"just written")
    found = gc(home=tmp_path, free=True)
    assert {entry.name for entry in found.entries} == {old.digest, f"{old.key}.json"}
    assert {entry.name for entry in found.spared} == {new.digest, f"{new.key}.json", shard.digest}


@pytest.mark.parametrize("moment", ["before the manifests go", "as they go", "after"])
def test_a_sweep_that_starts_meanwhile_keeps_what_it_adopts(tmp_path, moment):
    home = Home.open(tmp_path)
    made, other = stage(home, None, 1, parts=[b"part"]), stage(home, None, 2)
    age(tmp_path)
    garbage, late = find(home, 24), home.store("late")
    with home.lock("late"):
        if moment == "before the manifests go":
            assert late.find(made.key)
        manifests = remove_manifests(garbage)
        if moment == "as they go":  # it had read the manifest, and pins it now
            late.pins.save(f"{made.key}.json", made)
        if moment == "after":  # it builds the same bytes, and has yet to write its manifest
            assert not late.find(made.key)
            late.write(b"1"), late.write(b"part")
        remove_rest(home, garbage, manifests)
    assert (late.read(made.digest), late.read(made.parts["0"].digest)) == (b"1", b"part")
    assert not late.size(other.digest)


def test_a_file_that_is_written_again_after_it_was_listed_stays(tmp_path):
    home = Home.open(tmp_path)
    home.store().write(b"shard")
    age(tmp_path)
    [entry] = find(home, 24).entries
    file = home.store().write(b"shard")
    assert not entry.remove()
    assert home.store().size(file.digest)


@pytest.mark.parametrize("content", ["{", json.dumps({"format": 2, "key": "", "spec": {}, "inputs": {}})])
@pytest.mark.parametrize(
    "where", [f"sweeps/s/pins/{CHECKPOINT}", "sweeps/s/trials/00001", f"store/manifests/{CHECKPOINT}"]
)
def test_it_refuses_to_guess(tmp_path, where, content):
    stage(Home.open(tmp_path), None, 1)
    before = names(write_files(tmp_path, {f"{where}.json": content}))
    with pytest.raises(InputError, match=f"{where}.json: is damaged, or comes from a newer release"):
        gc(home=tmp_path, free=True, hours=0)
    assert names(tmp_path) == before


def test_a_sweep_on_a_disk_that_is_not_mounted_stops_it(tmp_path):
    (tmp_path / "sweeps").mkdir()
    (tmp_path / "sweeps" / "away").symlink_to(tmp_path / "unmounted")
    with pytest.raises(InputError, match="away: links to nothing"):
        gc(home=tmp_path, free=True)


@pytest.mark.parametrize("running", [None, "here", "elsewhere"])
def test_leftovers_go_unless_a_sweep_runs_and_what_is_not_ours_stays(tmp_path, running):
    home = Home.open(tmp_path)
    done = stage(home, "s", 1)
    ours = [
        f"sweeps/s/trials/{DRAFT}",
        f"sweeps/s/checkpoints/{done.key}",
        "sweeps/s/scratch/group-0/log",
        f"cache/{'c' * 64}.tar",
        "cache/tmpab_12345/half.tar",
        f"store/files/{File.of(b'shard').digest}",
    ]
    others = [
        "store/files/notes.txt",
        "store/manifests/a.json",
        "cache/photo.png",
        "sweeps/README",
        "downloads/x",
    ]
    others += [f"sweeps/s/checkpoints/{CHECKPOINT}", "mine/scratch/thesis", "sweeps/t/ray.log", "mlflow.db"]
    write_files(tmp_path, dict.fromkeys(ours + others, "x"))
    (tmp_path / "sweeps" / "t" / "scratch").symlink_to(tmp_path / "mine" / "scratch")
    age(tmp_path)
    if running == "elsewhere":
        home.sweep_folder("s").save(PROGRESS, Progress(started=0, finished=0, wanted=1))
    if running == "here":
        with home.lock("s"):
            gc(home=tmp_path, free=True, hours=0)
    else:
        gc(home=tmp_path, free=True, hours=0)
    assert names(tmp_path) & {*ours, *others} == {*others, *ours * bool(running)}


@pytest.mark.parametrize("archive", sorted(Path(__file__).with_name("homes").iterdir()), ids=lambda p: p.name)
def test_a_home_of_an_earlier_release_loses_nothing(tmp_path, archive):
    shutil.unpack_archive(archive, tmp_path, filter="data")
    before = names(tmp_path / "store")
    gc(home=tmp_path, free=True, hours=0)
    assert names(tmp_path / "store") == before


@pytest.mark.slow
def test_trials_kept_apart_return_whole_and_a_dropped_sweep_is_freed(tmp_path):
    run_inline(small(**FIELDS), tmp_path)
    run_inline(small(hierarchy=None, base={"epochs": 1}), tmp_path)
    write_files(tmp_path, {f"sweeps/small/checkpoints/{CHECKPOINT}": "of settings that were given up"})
    assert [entry.kind for entry in gc(home=tmp_path, free=True, hours=0).entries] == ["checkpoints"]
    assert not built(run_inline(small(**FIELDS, name="twin"), tmp_path))
    shutil.rmtree(tmp_path / "sweeps")
    gc(home=tmp_path, free=True, hours=0)
    assert not names(tmp_path / "store")


@pytest.mark.slow
def test_on_s3(s3, monkeypatch, tmp_path):
    for name, value in (s3 | {"XDG_CACHE_HOME": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)
    fs.S3FileSystem(allow_bucket_creation=True, endpoint_override=s3["AWS_ENDPOINT_URL"]).create_dir(
        bucket := uuid.uuid4().hex
    )
    home = Home.open(location := f"s3://{bucket}/home")
    kept, dropped = stage(home, "kept", 1), stage(home, "dropped", 2)
    (home.sweep_folder("kept") / "scratch").write("token", b"x")
    home.sweep_folder("dropped").remove()
    assert gc(home=location, free=True).entries == []
    freed = {entry.name for entry in gc(home=location, free=True, hours=0).entries}
    assert freed == {dropped.digest, f"{dropped.key}.json", "scratch"}
    assert home.store("kept").find(kept.key)
    assert (home.root / "store" / "files").names() == [kept.digest]
