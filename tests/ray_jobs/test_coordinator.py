"""The coordinator's decisions, with coroutines for worker groups. `test_pool.py` has real ones."""

import asyncio

import pytest

from ray_jobs.coordinator import ATTEMPTS, Coordinator
from sweeps.halving import Halving
from sweeps.home import Home
from sweeps.settings import EarlyStopping
from sweeps.stages.specs import HierarchySpec
from sweeps.store import Request


def build(home, groups, cannot_start=(), deadly=None):
    """Asks for K = 1 to 4 twice at once. Returns the artifacts, and each K that a worker took."""
    taken = []

    async def launch(number):
        if number in cannot_start:
            raise RuntimeError
        while request := await coordinator.take(number):
            taken.append(request.spec.K)
            await asyncio.sleep(0)
            if deadly != request.spec.K:
                await coordinator.finish(number, request.artifact())

    async def main():
        requests = [Request(HierarchySpec(K=K, gamma=None, seed=0)) for K in range(1, 5)]
        first, second, _ = await asyncio.gather(
            *map(coordinator.build, [requests] * 2), coordinator.warm_up()
        )
        await coordinator.close()
        assert first == second
        return first

    coordinator = Coordinator(Home.open(home).store("a"), groups, launch, Halving(EarlyStopping()))
    return asyncio.run(asyncio.wait_for(main(), 30)), sorted(taken)


@pytest.mark.parametrize(("groups", "cannot_start"), [(1, ()), (3, ()), (2, [0]), (3, [1, 2])])
def test_the_groups_that_start_build_each_stage_once(tmp_path, groups, cannot_start):
    artifacts, taken = build(tmp_path, groups, cannot_start)
    assert [artifact.state for artifact in artifacts] == ["complete"] * 4
    assert taken == [1, 2, 3, 4]


def test_with_no_group_every_stage_fails_and_nothing_waits(tmp_path):
    artifacts, _ = build(tmp_path, 2, cannot_start=[0, 1])
    assert all("no worker could start" in artifact.cause for artifact in artifacts)


def test_a_stage_that_keeps_killing_its_worker_fails_alone(tmp_path):
    artifacts, taken = build(tmp_path, 2, deadly=2)
    assert [artifact.state for artifact in artifacts] == ["complete", "failed", "complete", "complete"]
    assert taken.count(2) == ATTEMPTS


@pytest.mark.parametrize(
    ("joins", "states", "starts"), [("before", ["complete"] * 2, 1), ("after", ["pruned", "complete"], 2)]
)
def test_a_stage_is_stopped_only_for_those_who_would_have_it_stopped(tmp_path, joins, states, starts):
    spec, halving, taken, asked = HierarchySpec(K=1, gamma=None, seed=0), Halving(EarlyStopping()), [], []
    halving.enter("race", "leader", [1], 10)

    async def join(when):
        if when == joins and len(asked) == 1:
            asked.append(asyncio.create_task(coordinator.build([Request(spec)])))
            await asyncio.sleep(0)

    async def launch(number):
        while request := await coordinator.take(number):
            taken.append(request)
            await join("before")
            state = "complete" if await coordinator.judge(number, [50], 10) else "pruned"
            await join("after")
            await coordinator.finish(number, request.artifact(state=state, curves={"val_error": [50]}))

    async def main():
        asked.append(asyncio.create_task(coordinator.build([Request(spec, race="race")])))
        artifacts = await asked[0] + await asked[1]
        await coordinator.close()
        return [artifact.state for artifact in artifacts]

    coordinator = Coordinator(Home.open(tmp_path).store("a"), 1, launch, halving)
    assert (asyncio.run(asyncio.wait_for(main(), 30)), len(taken)) == (states, starts)
