"""What the data stage is keyed by, and what it leaves in the store."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load

from hdcnn_core.data import shards
from hdcnn_core.data.prepare import choose_rows
from hdcnn_core.data.storage import digests
from sweeps.commands.gc.collector import gc
from sweeps.config import recipes
from sweeps.engine.home import Home
from sweeps.engine.shards import DraftShardWriter
from sweeps.engine.store import Request, stage_of
from sweeps.sources.data import open_subsets
from tests.samples import class_folders, write_files, zipped
from tests.sweeps.inline import built, dry_run, run_inline, small

FILES = {
    name.replace(f"/{number}.", f"/p{number // 8}_{number}."): content
    for name, content in class_folders(train=12, test=2).items()
    for number in [int(name.rpartition("/")[2].removesuffix(".png"))]
}
FIRST = "train/ant/p0_0.png"
GROUP = r"p(\d+)_"


def quick(source, name="small", **data):
    return small(
        name=name,
        data={"source": str(source), **data},
        hierarchy=None,
        base={"iterations": 1, "held_out": False},
    )


def subset(sweep, home):
    return open_subsets(sweep, Home.open(home))[0]


def planned(sweep, home):
    return {stage_of(key) for key in dry_run(sweep, Home.open(home)).missing}


def renamed(new):
    return {new if name == FIRST else name: content for name, content in FILES.items()}


def as_folder(files, folder):
    return write_files(folder, files)


def as_zip(files, folder):
    return write_files(folder, {"a.zip": zipped(files)}) / "a.zip"


def as_table(files, folder):
    lines = ["path,split,label", *(",".join([name, *name.split("/")[:2]]) for name in files)]
    return write_files(folder, files | {"a.csv": "\n".join(lines)}) / "a.csv"


@pytest.mark.parametrize("written", [as_folder, as_zip, as_table])
def test_names_places_and_times_do_not_change_the_key_but_a_class_or_split_does(tmp_path, written):
    names = [FIRST, "train/ant/z.png", "train/bee/z.png", "test/ant/z.png"]
    sources = [written(renamed(name), tmp_path / str(number)) for number, name in enumerate(names)]
    first, *others = (subset(quick(source), tmp_path / "home").request().key for source in sources)
    assert [key == first for key in others] == [True, False, False]


def test_a_groups_members_count_and_its_name_does_not(tmp_path):
    layouts = [
        FILES,
        {name.replace("p0_", "p77_"): c for name, c in FILES.items()},
        renamed("train/ant/p1_0.png"),
    ]
    sources = [write_files(tmp_path / str(number), files) for number, files in enumerate(layouts)]
    first, *others = (subset(quick(s, group=GROUP), tmp_path / "home").request().key for s in sources)
    assert [key == first for key in others] == [True, False]


def test_per_class_takes_the_same_images_under_any_names_in_any_home(tmp_path):
    def taken(files, name):
        found = subset(quick(write_files(tmp_path / name, files), per_class=5), tmp_path / f"{name}-home")
        return found.build(DraftShardWriter(Home.open(tmp_path / f"{name}-home").store()))[1]

    first, second = (
        load(taken(files, name))["images"]
        for files, name in [(FILES, "a"), (renamed("train/ant/z.png"), "b")]
    )
    assert sorted(map(bytes, first)) == sorted(map(bytes, second))


def test_per_class_reads_only_the_files_that_it_takes(tmp_path, monkeypatch):
    padded = {name: content + bytes(1000 * number) for number, (name, content) in enumerate(FILES.items())}
    folder, read, digest = write_files(tmp_path / "data", padded), [], digests._digest
    monkeypatch.setattr(digests, "_digest", lambda file: read.append(file.name) or digest(file))
    found = subset(quick(folder, per_class=5), tmp_path / "home")
    assert found.stored(Home.open(tmp_path / "home").store()) is None
    assert sum("/train/" in name for name in read) == 5 * len(found.classes)


def test_per_class_favours_no_file_size_and_a_smaller_choice_is_part_of_a_larger(tmp_path):
    files = {f"{name}/{n}.png": bytes([n]) * (1 + n % 2) for name in "ab" for n in range(200)}
    source = subset(quick(write_files(tmp_path / "data", files)), tmp_path / "home").source
    few, many = (source.sample(np.arange(400), count) for count in (20, 100))
    assert set(few) < set(many)
    assert np.bincount(source.labels()["train"][many]).tolist() == [100, 100]
    assert 0.35 < np.mean([source.entries["train"][row].file.size == 1 for row in many]) < 0.65


def test_a_copied_sweep_of_release_0_5_is_not_refused_over_a_file_that_it_never_took(tmp_path):
    folder, home = write_files(tmp_path / "data", FILES), tmp_path / "home"
    run_as_release_0_5(quick(folder, per_class=6), home)
    found = subset(quick(folder, per_class=6), home)
    taken = choose_rows(found.source, found.classes, found.options)["train"]
    unused = next(entry for row, entry in enumerate(found.source.entries["train"]) if row not in taken)
    (folder / unused.path).write_bytes(FILES[unused.path][:40])
    assert built(run_inline(quick(shutil.copytree(folder, tmp_path / "copy"), per_class=6), home)) == {}


def test_an_unchanged_file_is_read_once(tmp_path, monkeypatch):
    sweep, read, digest = quick(write_files(tmp_path / "data", FILES)), [], digests._digest
    key = subset(sweep, tmp_path / "home").request().key
    monkeypatch.setattr(digests, "_digest", lambda file: read.append(file.name) or digest(file))
    (tmp_path / "data" / FIRST).touch()
    assert (subset(sweep, tmp_path / "home").request().key, read) == (key, [str(tmp_path / "data" / FIRST)])


def test_after_a_rename_and_a_copy_nothing_is_planned_or_built(tmp_path):
    folder, home = write_files(tmp_path / "data", FILES), tmp_path / "home"
    run_inline(quick(folder), home)
    (folder / FIRST).rename(folder / "train/ant/z.png")
    sweep = quick(shutil.copytree(folder, tmp_path / "copy"))
    assert (planned(sweep, home), built(run_inline(sweep, home))) == (set(), {})


def run_as_release_0_5(sweep, home):
    """Leave the home as that release did: no `data` in the recipes, and the data keyed by names and times."""
    write_files(home / "sweeps" / sweep.name, {"recipes.json": json.dumps(recipes._reconstructed(1, True))})
    run_inline(sweep, home)
    found = subset(sweep, home)
    spec = found.stage.model_copy(update={"source_digest": found.source.stamp_digest()})
    new, old = found.request().key, Request(spec).key
    for path in home.rglob("*.json"):
        text = path.read_text().replace(new, old).replace(found.stage.source_digest, spec.source_digest)
        path.unlink()
        path.with_name(path.name.replace(new, old)).write_text(
            text.replace(',"resize":"crop","data_version":1', "")
        )


@pytest.mark.parametrize(
    ("data", "runs_first"), [({}, True), ({"per_class": 6}, False), ({"group": GROUP}, False)], ids=str
)
def test_a_sweep_of_release_0_5_keeps_its_trials_after_a_rename(tmp_path, data, runs_first):
    folder, home = write_files(tmp_path / "data", FILES), tmp_path / "home"
    run_as_release_0_5(sweep := quick(folder, **data), home)
    if runs_first:
        assert built(run_inline(sweep, home)) == {}
    moved = (folder / FIRST).rename(folder / "train/ant/zp1_0.png")
    assert bool(planned(sweep, home)) == ("group" in data)
    moved.rename(folder / "train/ant/zp0_0.png")
    assert (planned(sweep, home), built(run_inline(sweep, home))) == (set(), {})


def test_a_new_sweep_shares_the_nets_of_release_0_5_and_a_changed_image_is_seen(tmp_path):
    folder, home = write_files(tmp_path / "data", FILES), tmp_path / "home"
    run_as_release_0_5(quick(folder), home)
    assert (planned(new := quick(folder, "new"), home), built(run_inline(new, home))) == (set(), {"data": 1})
    (folder / FIRST).write_bytes(class_folders(validation=1)["validation/ant/0.png"])
    assert "base" in planned(quick(folder), home)


@pytest.fixture
def sharded(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "ONE_FILE_BYTES", 0)
    monkeypatch.setattr(shards, "SHARD_BYTES", 10 * 8 * 8 * 3)
    return subset(quick(write_files(tmp_path / "data", FILES)), tmp_path / "home"), Home.open(
        tmp_path / "home"
    )


@pytest.mark.parametrize("shards_written", [1, 3, 6])
def test_an_interrupted_sweep_frees_its_own_shards_and_no_other_sweeps(sharded, monkeypatch, shards_written):
    (data, home), put, published = sharded, DraftShardWriter.put, []

    def interrupted(shelf, content):
        put(shelf, content)
        if len(shelf.files) == shards_written:
            monkeypatch.setattr(DraftShardWriter, "put", put)
            published.append(data.prepared(home.store("other"))[0])
            raise KeyboardInterrupt

    monkeypatch.setattr(DraftShardWriter, "put", interrupted)
    with pytest.raises(KeyboardInterrupt):
        data.prepared(home.store("small"))
    [stage] = published
    assert set((home.root / "store" / "files").names()) == {
        stage.digest,
        *(p.digest for p in stage.parts.values()),
    }


def test_clearing_spares_an_unpublished_attempt_and_gc_frees_a_killed_one(sharded):
    data, home = sharded
    cleared, killed, kept = (DraftShardWriter(home.store(name)) for name in "abc")
    [*_, (stage, content)] = map(data.build, (cleared, killed, kept))
    kept.commit()
    cleared.clear()
    kept.store.publish(stage, content)
    assert (
        len([entry for entry in gc(home=home.path, free=True, hours=0).entries if entry.kind == "files"]) == 6
    )
    assert kept.store.find(stage.key)
