"""Finds the complete trials whose models are no longer complete in the store, so that a run rebuilds them."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache

from sweeps.engine.store import DamagedError, stage_of
from sweeps.results.ranking import rank
from sweeps.results.records import Trial
from sweeps.results.stored import StoredSweep
from sweeps.results.stored_outputs import READERS

CHECKED_BYTES = 2**28
"""How much is read of the weights of trials that are no finalists, from the best down. The rest is checked
by size; `export` reads what it copies, and removes a damaged file for the next run to rebuild.
"""


def remove_damaged_weights(stored: StoredSweep) -> None:
    """Read the finalists' weights, and some of the other trials'. The store removes a damaged file."""
    store, leaderboard, read = stored.store, stored.leaderboard, dict[str, int]()
    find, models = (
        cache(store.find),
        {stage.name for stage in stored.sweep.study.stages if stage.stores_model},
    )

    def check(trial: Trial) -> None:
        keys = (key for key in trial.record.outcome.stages if stage_of(key) in models)
        for artifact in filter(None, map(find, keys)):
            for file in artifact.files:
                if file.digest not in read:
                    read[file.digest] = file.size
                    with suppress(DamagedError, FileNotFoundError):
                        store.read(file.digest)

    for trial in leaderboard.finalists:
        check(trial)
    limit = sum(read.values()) + CHECKED_BYTES
    for trial in rank(leaderboard.trials, stored.sweep.search.model_copy(update={"constraints": {}})):
        if sum(read.values()) >= limit:
            return
        check(trial)


def broken_trials(stored: StoredSweep, trials: Sequence[Trial]) -> set[str]:
    """Return the record ids of the complete trials that lack a stage, or the input of one."""
    store, kinds = stored.store, {stage.name for stage in stored.sweep.study.stages}
    size = cache(store.size)

    def is_whole(key: str) -> bool:
        # An input is gone where its stage was rebuilt as another model. `outputs` takes all of a model.
        return bool((artifact := store.find(key)) and all(map(size, artifact.inputs.values())))

    needs = {
        trial.record.id: {key for key in outcome.stages if stage_of(key) in kinds}
        for trial in trials
        if (outcome := trial.record.outcome).state == "complete"
    }
    keys = sorted(set().union(*needs.values()))
    with ThreadPoolExecutor(1 if store.root.is_local else READERS) as threads:
        lost = {key for key, whole in zip(keys, threads.map(is_whole, keys), strict=True) if not whole}
    return {record for record, own in needs.items() if not lost.isdisjoint(own)}
