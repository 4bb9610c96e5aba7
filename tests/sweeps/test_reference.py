"""Stored stages are reused by key, so a stage whose result moves must get a new version.

If this fails, raise that stage's version in `sweeps/stages/specs.py`, and then update its row here.
"""

import pytest
import safetensors.torch

from sweeps.home import Home
from sweeps.stages.data import open_subsets
from sweeps.stages.specs import VERSIONS
from sweeps.store import stage_of
from sweeps.study import run_final, run_trial
from tests.sweeps.inline import InlineRunner, small

# Version, and: the sum of squares of the stage's file, then its losses and findings.
REFERENCE = {
    "data": (1, [1.194e9, 0, 280, 40, 40, 40]),
    "base": (1, [48655, 1.9801, 0.94883, 0.50014, 246820, 1531100, 61338]),
    "confusion": (1, [13.884]),
    "hierarchy": (1, [0, 0, 2, 3, 4, 5, 6, 7, 1, 8, 9, 0, 2, 3, 4, 5, 6, 7, 9, 1, 8, 9]),
    "fine": (1, [2733.5, 0.29293, 225330, 885760, 56072]),
    "compress": (1, [8001800, 142380]),
    "outputs": (1, [64.587]),
    "score": (1, [0, 5, 0, 0, 0, 0.875, 0.35]),
    "test": (1, [0, 5, 5, 5, 0]),
}


def numbers(value):
    if isinstance(value, dict):
        return numbers([value[name] for name in sorted(value)])
    if isinstance(value, list):
        return [number for item in value for number in numbers(item)]
    return [] if isinstance(value, str) else [value]


def test_no_stage_moves_without_a_new_version(tmp_path):
    sweep = small(hierarchy={"K": 2, "gamma": 1.5}, pq={"s": 2, "k": 32}, gating={"beta": 2})
    store = Home.open(tmp_path).store("small")
    artifacts = [open_subsets(sweep)[0].prepared(store)[0]]
    for run in (run_trial, run_final):
        run(sweep.settings({}), artifacts[0], InlineRunner(store, artifacts.append))

    found = {}
    for artifact in reversed(artifacts):  # leaves the first of each stage
        tensors = safetensors.torch.load(store.read(artifact.digest)).values() if artifact.digest else ()
        energy = sum(float(tensor.double().square().sum()) for tensor in tensors)
        stage = stage_of(artifact.key)
        found[stage] = (
            VERSIONS[stage],
            [energy, *numbers([artifact.curves.get("train_loss", []), artifact.result])],
        )
    assert found.keys() == REFERENCE.keys()
    for stage, (version, values) in REFERENCE.items():
        one_image = 2.6 if stage in ("score", "test") else 0  # another CPU rounds differently
        assert found[stage] == (version, pytest.approx(values, rel=0.03, abs=one_image)), stage
