"""The coordinator's decisions, with coroutines for worker groups. `test_pool.py` has real ones."""

import asyncio
import itertools
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hdcnn_core.backbones import Architecture
from ray_jobs.cluster.capacity import Capacity, GroupSpec, GroupSpecs
from ray_jobs.execution import coordinator as module
from ray_jobs.execution.coordinator import MAX_ATTEMPTS, Coordinator
from sweeps.config.search_settings import EarlyStopping
from sweeps.engine.home import Home
from sweeps.engine.store import Request
from sweeps.run.progress import Running
from sweeps.search.halving import SuccessiveHalving
from sweeps.stages.confusion import ConfusionStage
from sweeps.stages.hierarchy import HierarchyStage
from sweeps.stages.outputs import OutputsStage

SMALL, LARGE = GroupSpec(gpus=0.5), GroupSpec(workers=2, gpus=1)
SPECS = GroupSpecs({"default": SMALL, "outputs": LARGE})
NET = Architecture("tiny", True, 0)


def request(spec, number):
    net = replace(NET, width=number)
    light = HierarchyStage(K=number, gamma=None, seed=0)
    return Request(
        {SMALL: ConfusionStage(model=net), LARGE: OutputsStage(model=net, views=1), None: light}[spec]
    )


class Cluster:
    """Its groups take a few turns of the event loop for each stage."""

    def __init__(self, home, gpus, cannot_start=(), work=None):
        self.capacity, self.cannot_start, self.work = Capacity([{"GPU": gpus}]), cannot_start, work
        self.taken, self.started, self.at_work, self.most = [], [], [], 0
        store = Home.open(home).store("a")
        self.coordinator = Coordinator(
            store, SPECS, self.capacity, self.launch, SuccessiveHalving(EarlyStopping())
        )

    async def launch(self, number, spec, avoided):
        self.started.append(spec)
        if number in self.cannot_start:
            raise RuntimeError("no torch")
        while request := await self.coordinator.next_request(number):
            self.taken.append(request)
            self.at_work.append(spec)
            self.most = max(self.most, sum(s.workers * s.gpus for s in self.at_work))
            await asyncio.sleep(0.001)
            self.at_work.remove(spec)
            if self.work:
                await self.work(self.coordinator, number, request)
            await self.coordinator.finish(number, request.artifact(result=vars(spec)))

    def run(self, *askers):
        async def main():
            found = await asyncio.gather(*askers)
            await self.coordinator.close()
            return found

        return asyncio.run(asyncio.wait_for(main(), 60))

    def build(self, requests):
        """Asks for them twice at once."""
        first, second = self.run(*map(self.coordinator.build, [requests] * 2))
        assert first == second
        return first


FOUR = [request(SMALL, number) for number in range(1, 5)]


@given(
    st.lists(st.sampled_from([SMALL, LARGE, None]), max_size=12),
    st.integers(2, 5),
    st.sets(st.integers(0, 1)),
)
def test_each_stage_is_built_once_on_its_group_spec_and_within_the_cluster(
    tmp_path_factory, specs, gpus, unlucky
):
    cluster = Cluster(tmp_path_factory.getbasetemp() / "empty", gpus, unlucky)
    requests = [request(spec, number) for number, spec in enumerate(specs, 1)]
    artifacts = cluster.build(requests)
    assert sorted(r.key for r in cluster.taken) == sorted(r.key for r in requests)
    assert all(spec in (None, GroupSpec(**a.result)) for spec, a in zip(specs, artifacts, strict=True))
    assert cluster.most <= gpus


def test_small_stages_fill_every_gpu(tmp_path):
    cluster = Cluster(tmp_path, 2)
    cluster.build([request(SMALL, number) for number in range(1, 20)])
    assert cluster.started == [SMALL] * 4


def test_an_endless_stream_of_small_stages_does_not_starve_a_large_one(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "STARVATION_SECONDS", 0.05)
    cluster, numbers, large = Cluster(tmp_path, 2), itertools.count(1), request(LARGE, 1)

    async def stream():
        while large not in cluster.taken[:-5]:
            await cluster.coordinator.build([request(SMALL, next(numbers)) for _ in range(8)])

    async def later():
        await cluster.coordinator.build([request(SMALL, next(numbers))])
        return await cluster.coordinator.build([large])

    [artifact], *_ = cluster.run(later(), stream(), stream(), stream())
    assert (GroupSpec(**artifact.result), cluster.most) == (LARGE, 2)
    assert cluster.started[:5] == [*[SMALL] * 4, LARGE]


def test_a_stage_waits_for_a_cluster_that_is_yet_to_grow_and_holds_up_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "STARVATION_SECONDS", 0)
    cluster = Cluster(tmp_path, 1)

    async def grow():
        await cluster.coordinator.build(FOUR)
        while (await cluster.coordinator.status(cluster.capacity)).unplaced != [LARGE]:
            await asyncio.sleep(0)
        assert LARGE not in cluster.started
        await cluster.coordinator.status(Capacity([{"GPU": 1}] * 3))

    [artifact], _ = cluster.run(cluster.coordinator.build([request(LARGE, 1)]), grow())
    assert artifact.state == "complete"


def test_with_no_group_every_stage_fails_and_nothing_waits(tmp_path):
    artifacts = Cluster(tmp_path, 2, cannot_start=range(99)).build(FOUR)
    assert {artifact.cause for artifact in artifacts} == {"no worker could start: no torch"}


@pytest.mark.parametrize(
    ("advances", "state", "starts"), [(False, "failed", MAX_ATTEMPTS), (True, "complete", 9)]
)
def test_a_stage_that_keeps_killing_its_worker_fails_alone_unless_it_advances(
    tmp_path, advances, state, starts
):
    async def work(coordinator, number, request):
        if request == FOUR[1] and (tries := cluster.taken.count(request)) < 9:
            await coordinator.report_progress(number, Running(request.key, 1, 100 - tries * advances))
            raise RuntimeError

    cluster = Cluster(tmp_path, 1, work=work)
    assert [artifact.state for artifact in cluster.build(FOUR)] == ["complete", state, "complete", "complete"]
    assert cluster.taken.count(FOUR[1]) == starts


def test_a_damaged_manifest_fails_its_stage_by_name(tmp_path):
    Home.open(tmp_path).store("a").pins.write(f"{FOUR[0].key}.json", b'{"format": 1, "ke')
    damaged, *others = Cluster(tmp_path, 1).build(FOUR)
    assert f"{FOUR[0].key}.json: is damaged" in damaged.cause
    assert {artifact.state for artifact in others} == {"complete"}


@pytest.mark.parametrize(
    ("joins", "states", "starts"), [("before", ["complete"] * 2, 1), ("after", ["pruned", "complete"], 2)]
)
def test_a_stage_is_stopped_only_for_those_who_would_have_it_stopped(tmp_path, joins, states, starts):
    spec, halving, taken, asked = (
        HierarchyStage(K=1, gamma=None, seed=0),
        SuccessiveHalving(EarlyStopping()),
        [],
        [],
    )
    halving.enter("race", "leader", [1], 10)

    async def join(when):
        if when == joins and len(asked) == 1:
            asked.append(asyncio.create_task(coordinator.build([Request(spec)])))
            await asyncio.sleep(0)

    async def launch(number, spec, avoided):
        while request := await coordinator.next_request(number):
            taken.append(request)
            await join("before")
            state = "complete" if await coordinator.should_continue(number, [50], 10) else "pruned"
            await join("after")
            await coordinator.finish(number, request.artifact(state=state, curves={"val_error": [50]}))

    async def main():
        asked.append(asyncio.create_task(coordinator.build([Request(spec, search_id="race")])))
        artifacts = await asked[0] + await asked[1]
        await coordinator.close()
        return [artifact.state for artifact in artifacts]

    coordinator = Coordinator(Home.open(tmp_path).store("a"), SPECS, Capacity([{"GPU": 1}]), launch, halving)
    assert (asyncio.run(asyncio.wait_for(main(), 30)), len(taken)) == (states, starts)


@pytest.mark.parametrize("working", [[], ["good"]])
def test_nodes_whose_gpus_are_refused_are_avoided_however_many_they_are(tmp_path, working):
    class WithFaultyNodes(Cluster):
        async def launch(self, number, spec, avoided):
            if (node := next(node for node in nodes if node not in avoided)) not in working:
                await self.coordinator.report_gpu_fault(number, node, f"{node} has an old driver")
                raise RuntimeError
            await super().launch(number, spec, avoided)

    nodes, cluster = (
        [*(f"bad{n}" for n in range(MAX_ATTEMPTS + 1)), *working],
        WithFaultyNodes(tmp_path, gpus=1),
    )

    async def ask():
        await cluster.coordinator.status(capacity := Capacity([{"GPU": 1}] * len(nodes), nodes))
        [artifact] = await cluster.coordinator.build(FOUR[:1])
        return artifact, await cluster.coordinator.status(capacity)

    [(artifact, status)] = cluster.run(ask())
    assert len(status.gpu_faults) == MAX_ATTEMPTS + 1
    assert artifact.cause == (None if working else "no worker could start: bad3 has an old driver")
