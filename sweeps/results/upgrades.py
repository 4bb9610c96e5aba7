"""Brings a stored trial record up to date with the present stages. The stored file is not changed."""

from sweeps.engine.stage_client import Outcome
from sweeps.engine.store import Store, stage_of, version_of
from sweeps.stages.specs import VERSIONS, BackboneSpec, DataSpec, TimingSpec, ZCASpec
from sweeps.studies.hdcnn.evaluation import zca_costs

UNVERSIONED = (DataSpec.stage, BackboneSpec.stage, TimingSpec.stage)
"""A record knows its data and backbone by their content, and a timing decides no rank."""


def is_current(outcome: Outcome) -> bool:
    """True if every stage that the outcome used still has the version that it had then."""
    used = (key for key in outcome.stages if stage_of(key) not in UNVERSIONED)
    return all(version_of(key) == VERSIONS.get(stage_of(key)) for key in used)


def with_zca_costs(outcome: Outcome, store: Store) -> Outcome:
    """Add the whitening's operations and bytes to an outcome of release 0.5 or earlier."""
    key = next(iter(outcome.keys_of(ZCASpec.stage)), None)
    if not key or outcome.counts_zca or outcome.state != "complete" or not (zca := store.find(key)):
        return outcome
    added = {name: outcome.metrics[name] + cost for name, cost in zca_costs(zca).items()}
    return outcome.model_copy(update={"metrics": outcome.metrics | added, "counts_zca": True})
