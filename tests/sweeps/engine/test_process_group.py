"""Every stage on two gloo workers, beside one worker."""

import pickle
from dataclasses import replace

import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st

from hdcnn_core.distributed import ProcessGroup
from sweeps.engine import checkpoints
from sweeps.engine.context import WorkerCache
from sweeps.engine.execute import execute
from sweeps.engine.home import Home
from sweeps.engine.sampler import Screening
from sweeps.engine.store import TrialInputs, stage_of
from sweeps.run.trial_job import TrialJob
from sweeps.sources.data import open_subsets
from tests.nets import FLOAT32, threads
from tests.sweeps.inline import InlineRunner, small

pytestmark = pytest.mark.slow

SGD = {"optimizer": "sgd", "lr": 0.05}
# Odd batches and splits. In fine-tuning, most components get no image on either worker.
NO_NORM = {
    "data": {"per_class": 33, "classes": 9},
    "model": {"backbone": "tiny", "batch_norm": False, "init": "he"},
    "augment": {
        "flip": True,
        "vertical": True,
        "scale": 1.1,
        "cutout": 0.2,
        "rotate": 5,
        "color": 0.2,
        "mixup": 0.4,
    },
    "base": SGD | {"iterations": 12, "batch_size": 33},
    "hierarchy": {"groups": [[0, 1], [2, 3], [4, 5], [6, 7, 8]], "gamma": 0.5},
    "fine": SGD | {"iterations": 3, "batch_size": 3},
    "finetune": SGD | {"iterations": 4, "batch_size": 5},
    "pq": {"s": 2, "k": 4},
    "gating": {"beta": 1},
}
WITH_NORM = {
    "model": {"backbone": "tiny", "dropout": 0.2},
    "base": {"iterations": 11, "batch_size": 65},
    "fine": {"iterations": 3},
    "finetune": {"iterations": 3, "batch_size": 7},
}
SWEEPS = {
    "no norm": small(**NO_NORM),
    "norm": small(**WITH_NORM),
    "screen": small(study="fc", model={"backbone": "tiny", "head": [16]}),
    "diverging": small(base={"lr": 1e12}),
}


class Killed(BaseException):
    pass


def requests_of(name, home):
    """In order, as one worker builds them."""
    sweep, store, asked = SWEEPS[name], Home.open(home).store("small"), {}
    origin = TrialInputs(open_subsets(sweep, Home.open(home))[0].prepared(store)[0])

    def runner(requests):
        asked.update({request.key: request for request in requests})
        return InlineRunner(store)(requests)

    screening = Screening(heads=((16,), (32,)), share=0.5) if name == "screen" else None
    TrialJob(sweep.settings({}), origin, screening).run(runner)
    if name == "no norm":
        TrialJob(sweep.settings({}), origin).test(runner)
    return list(asked.values())


def member(rank, home, requests):
    """Builds each stage from the same inputs; and again, cut off after every step."""
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", f"file://{home}/meeting", rank=rank, world_size=2)
    checkpoints.Checkpoints.due = lambda self: True
    one, found = Home.open(home).store("small"), {}

    def die(done, total):
        if done < total:
            raise Killed

    for name in ("two", "cut"):
        store = replace(one, pins=one.root / name, root=Home.open(home / name).store().root)
        bench = WorkerCache(store, replace(FLOAT32, process_group=ProcessGroup(rank, 2)))
        for request in requests:
            cut = name == "cut" and stage_of(request.key) in ("base", "fine", "finetune", "screen")
            while (name, request.key) not in found:
                try:
                    found[name, request.key] = execute(request, bench, die if cut else lambda *_: None)
                except Killed:
                    continue
            torch.distributed.barrier()
    if not rank:
        (home / "found").write_bytes(pickle.dumps(found))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """For each sweep, its stages as one worker, two, and two that were cut off built them."""
    home = tmp_path_factory.mktemp("team")
    with threads(1):  # as each member has: k-means can break a tie otherwise with another count
        requests = {name: requests_of(name, home) for name in SWEEPS}
    for name in ("two", "cut"):
        (home / name / "store").mkdir(parents=True)
        (home / name / "store" / "files").symlink_to(home / "store" / "files")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        torch.multiprocessing.spawn(member, (home, [r for each in requests.values() for r in each]), nprocs=2)
    found, store = pickle.loads((home / "found").read_bytes()), Home.open(home).store("small")
    return store, {
        name: [(store.find(r.key), found["two", r.key], found["cut", r.key]) for r in each]
        for name, each in requests.items()
    }


def tensors(store, artifact):
    digests = filter(None, [artifact.digest, *(part.digest for part in artifact.parts.values())])
    return [safetensors.torch.load(store.read(digest)) for digest in digests]


def test_without_batch_norm_two_workers_reach_the_weights_and_counts_of_one(built):
    store, stages = built[0], built[1]["no norm"]
    assert {stage_of(one.key) for one, _, _ in stages} >= {"base", "fine", "finetune", "outputs", "test"}
    for one, two, _ in stages:
        assert (two.state, two.result, two.images) == ("complete", one.result, one.images), two.cause
        assert two.curves == {name: pytest.approx(curve, rel=1e-4) for name, curve in one.curves.items()}
        torch.testing.assert_close(tensors(store, two), tensors(store, one), atol=2e-5, rtol=1e-3)


@pytest.mark.parametrize("name", ["norm", "screen"])
def test_with_batch_norm_two_workers_learn_as_much_and_evaluate_alike(built, name):
    for one, two, _ in built[1][name]:
        assert (two.state, two.images) == ("complete", one.images), two.cause
        if one.curves:
            assert two.hardware.startswith("2 × ")
            assert two.curves["train_loss"] == pytest.approx(one.curves["train_loss"], rel=0.25)
        else:
            assert two.result == one.result


def test_two_workers_that_are_cut_off_after_every_step_end_bit_for_bit_the_same(built):
    for _, two, cut in (stage for stages in built[1].values() for stage in stages):
        assert (cut.digest, cut.parts, cut.curves, cut.result) == (
            two.digest,
            two.parts,
            two.curves,
            two.result,
        )


def test_they_diverge_together(built):
    assert [two.state for _, two, _ in built[1]["diverging"]] == ["diverged"]


@given(st.integers(1, 200), st.integers(1, 9))
def test_the_shares_are_every_image_once(count, size):
    shares = [ProcessGroup(rank, size).local_range(count) for rank in range(size)]
    assert [row for share in shares for row in share] == list(range(count))
    assert len(shares[0]) == max(map(len, shares)) <= min(map(len, shares)) + 1
