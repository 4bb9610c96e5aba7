"""Data and outputs too large for memory, and training that is cut off. The limits are made small."""

import pytest
from safetensors.torch import load_file

from hdcnn_core.data import shards
from hdcnn_core.errors import InputError
from hdcnn_core.training import pixels
from hdcnn_core.training.pixels import ShardedPixels
from sweeps.engine import checkpoints
from sweeps.engine.execute import execute
from sweeps.engine.home import Home
from sweeps.engine.store import TrialInputs, stage_of
from sweeps.run.trial_job import TrialJob
from sweeps.sources.data import open_subsets
from tests.samples import pictures, write_parquet
from tests.sweeps.inline import InlineRunner, built, manifests, run_inline, small, states

pytestmark = pytest.mark.slow

VARIED = {
    "augment": {"flip": True, "vertical": True, "rotate": 10, "cutout": 0.25},
    "model": {"backbone": "tiny", "width": 0.5, "dropout": 0.2, "head": [16], "zca": True},
    "base": {"epochs": 2.5, "batch_size": 64},
    "hierarchy": {"groups": [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]},
    "fine": {"iterations": 3, "batch_size": 32, "optimizer": "sgd"},
    "finetune": {"iterations": 3, "batch_size": 16},
    "score": {"views": 2},
}


def weights(home):
    nets = (net for stage in ("base", "fine", "finetune") for net in manifests(home, stage))
    return sorted((net.digest, str(net.parts), net.curves["train_loss"], net.images) for net in nets)


def errors(results):
    return [results.best[name] for name in ("val_error", "test_error", "flops", "train_flops")]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    home = tmp_path_factory.mktemp("plain")
    return errors(run_inline(small(**VARIED), home)), weights(home), manifests(home, "base")[0].curves


@pytest.fixture
def sharded(monkeypatch):
    monkeypatch.setattr(shards, "ONE_FILE_BYTES", 0)
    monkeypatch.setattr(shards, "SHARD_BYTES", 70 * 8 * 8 * 3)


@pytest.mark.parametrize("room", [0, 2**20])
@pytest.mark.usefixtures("sharded")
def test_shards_give_the_same_nets_whether_they_fit_or_are_streamed(tmp_path, monkeypatch, plain, room):
    monkeypatch.setattr(pixels, "RESIDENT_CPU_BYTES", room)
    assert (errors(run_inline(small(**VARIED), tmp_path)), weights(tmp_path)) == plain[:2]
    [data] = manifests(tmp_path, "data")
    held = InlineRunner(Home.open(tmp_path).store("small")).cache.pixels(data.digest)
    assert (len(data.parts), isinstance(held, ShardedPixels)) == (6, not room)


@pytest.mark.usefixtures("sharded")
def test_a_damaged_shard_is_an_error_and_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setattr(pixels, "RESIDENT_CPU_BYTES", 0)
    run_inline(small(), tmp_path, stop_after=0)
    shard = tmp_path / "store" / "files" / manifests(tmp_path, "data")[0].parts["2"].digest
    shard.write_bytes(shard.read_bytes()[::-1])
    assert run_inline(small(), tmp_path).states == {"failed": 1}
    again = run_inline(small(), tmp_path)
    assert (states(again), built(again)["data"]) == ({"complete": 1}, 1)


@pytest.mark.usefixtures("sharded")
def test_an_attempt_that_meets_an_odd_size_or_a_bad_image_leaves_no_shard(tmp_path):
    (encoded, labels), (odd, _) = pictures(100, shape=(8, 10)), pictures(1, shape=(9, 9))
    write_parquet(tmp_path / "train.parquet", [*encoded[:-1], odd[0]], labels)
    run_inline(small(data={"source": str(tmp_path / "train.parquet")}), tmp_path, stop_after=0)
    [data], files = manifests(tmp_path, "data"), (tmp_path / "store" / "files").iterdir
    assert sum(file.stat().st_size for file in files()) == data.size + 400 * 8 * 8 * 3
    write_parquet(tmp_path / "train.parquet", [*encoded[:-1], b"?"], labels)
    with pytest.raises(InputError):
        run_inline(small(data={"source": str(tmp_path / "train.parquet")}), tmp_path)
    assert len(list(files())) == 1 + len(data.parts)


def test_outputs_in_pieces_give_the_same_scores(tmp_path, monkeypatch, plain):
    monkeypatch.setattr("sweeps.stages.outputs.SHARD_BYTES", 4 * 10 * 3 * 16)
    assert errors(run_inline(small(**VARIED), tmp_path)) == plain[0]
    for outputs in manifests(tmp_path, "outputs"):
        if "0" in outputs.inputs:
            rows = [
                len(load_file(tmp_path / "store/files" / part.digest)["0"]) for part in outputs.parts.values()
            ]
            assert (rows, outputs.images) == ([16, 16, 8], 40)


class Killed(BaseException):
    pass


@pytest.mark.parametrize(("damage", "streamed"), [(False, False), (True, False), (False, True)])
def test_training_that_is_cut_off_after_every_step_ends_bit_for_bit_the_same(
    tmp_path, monkeypatch, request, plain, damage, streamed
):
    if streamed:
        request.getfixturevalue("sharded")
        monkeypatch.setattr(pixels, "RESIDENT_CPU_BYTES", 0)
    monkeypatch.setattr(checkpoints.Checkpoints, "due", lambda self: True)
    home, sweep, steps = Home.open(tmp_path), small(**VARIED), []
    store = home.store("small")

    class Unlucky(InlineRunner):
        def _build(self, request):
            def die(done, total):
                if stage_of(request.key) in ("base", "fine", "finetune"):
                    steps.append((request.key, done))
                    if done < total:
                        raise Killed

            while True:
                try:
                    return execute(request, self.cache, die)
                except Killed:
                    if damage and len(steps) == 3:
                        [file] = (home.local_folder("small") / "checkpoints").iterdir()
                        file.write_bytes(file.read_bytes()[:-100])

    data, _ = open_subsets(sweep, home)[0].prepared(store)
    TrialJob(sweep.settings({}), TrialInputs(data)).run(Unlucky(store))
    assert (weights(tmp_path), manifests(tmp_path, "base")[0].curves) == plain[1:]
    assert (len(set(steps)), len(steps)) == (13 + 3 * 3, 13 + 3 * 3 + 3 * damage)
    assert store.checkpoints.names() == []
