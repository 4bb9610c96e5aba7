import pytest

from hdcnn_core.errors import InputError
from sweeps.engine.home import Home
from sweeps.engine.store import Request
from sweeps.stages.hierarchy import HierarchyStage

REQUEST = Request(HierarchyStage(K=2, gamma=5, seed=0), {"confusion": "abc"})


@pytest.fixture
def home(tmp_path):
    return Home.open(tmp_path)


def test_a_key_follows_the_spec_the_inputs_and_the_version(monkeypatch):
    def key(gamma=5.0, digest="abc"):
        return Request(HierarchyStage(seed=0, gamma=gamma, K=2), {"confusion": digest}).key

    assert key() == REQUEST.key
    others = {key(gamma=6), key(digest="abd")}
    monkeypatch.setattr(HierarchyStage, "version", 2)
    assert len({REQUEST.key, *others, key()}) == 4


def test_a_late_writer_adopts_the_earlier_result(home):
    first = home.store("a").publish(REQUEST.artifact(), b"one")
    assert home.store("b").publish(REQUEST.artifact(), b"two") == first
    assert home.store("b").read(first.digest) == b"one"


def test_a_sweep_keeps_what_it_first_saw_after_a_lost_race(home):
    first = home.store("a").publish(REQUEST.artifact(), b"one")
    assert home.store("reader").find(REQUEST.key) == first
    (home.path / "store" / "manifests" / f"{REQUEST.key}.json").unlink()  # as the other writer saw it
    second = home.store("b").publish(REQUEST.artifact(), b"two")
    assert [home.store(name).find(REQUEST.key) for name in ("a", "reader", "b", "new")] == [first] * 2 + [
        second
    ] * 2


def test_damaged_files_are_never_taken_for_results(home):
    store = home.store("a")
    digest = store.publish(REQUEST.artifact(), b"content").digest
    file = home.path / "store" / "files" / digest
    file.write_bytes(b"cont")
    assert store.find(REQUEST.key) is None
    file.write_bytes(b"CONTENT")
    with pytest.raises(OSError, match="damaged"):
        store.read(digest)
    assert store.find(REQUEST.key) is None
    (home.local_folder("a") / "pins" / f"{REQUEST.key}.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="newer release"):
        store.find(REQUEST.key)


def test_one_driver_a_sweep(home):
    with (
        home.lock("a"),
        home.lock("b"),
        pytest.raises(InputError, match="a is already running"),
        home.lock("a"),
    ):
        pass
