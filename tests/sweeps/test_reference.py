"""Stored stages are reused by key, so a stage whose result moves must get a new version.

If this fails, raise that stage's version in `sweeps/stages/specs.py`, and then update its row here.
"""

from dataclasses import replace

import pytest
import safetensors.torch

from sweeps.home import Home
from sweeps.stages.data import open_subsets
from sweeps.stages.specs import GUESSES, VERSIONS
from sweeps.store import Origin, stage_of
from sweeps.trial import run_final, run_trial
from tests.sweeps.inline import InlineRunner, small

# Version, and: the sum of squares of the stage's file, then its losses and findings.
PLAIN = {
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
VARIED = {
    "data": PLAIN["data"],
    "zca": (1, [2903.2]),
    "base": (1, [70545, 2.5421, 2.4718, 574850, 1011500, 139630]),
    "confusion": (1, [6.8546]),
    "hierarchy": (1, [0, 0, 1, 5, 7, 9, 2, 3, 4, 6, 8, 0, 1, 2, 3, 5, 6, 7, 8, 9, 0, 1, 2, 3, 4, 5, 6, 8, 9]),
    "fine": (1, [9390.6, 2.2469, 505680, 470400, 125510]),
    "finetune": (1, [91505, 2.3188, 0.9, 0.9]),
    "compress": (1, [9572000, 77164]),
    "outputs": (1, [18.394, 8.3508, 9.7586]),
    "score": (1, [5.7418, 75, 82.5, 82.5, 20, 1, 1]),
    "average": (1, [0, 70, 70, 17.5]),
    "test": (1, [5.329, 75, 82.5, 82.5, 22.5]),
}
OPTIONS = {
    "augment": {"flip": True, "alternate": True, "scale": 1.2, "cutout": 0.25},
    "model": {"backbone": "compact", "width": 0.25, "shared": 2, "zca": True, "init": "he"},
    "base": {"epochs": 2, "batch_size": 32, "label_smoothing": 0.2},
    "finetune": {"iterations": 4, "batch_size": 32, "optimizer": "sgd", "lr": 0.01, "decay_at": [0.5]},
    "compression": {"delta": True, "shared_centres": True},
    "gating": {"beta": 2, "confidence": 0.9, "mixture": "by_class"},
    "score": {"views": "dense"},
    "ensemble": 2,
}


def numbers(value):
    if isinstance(value, dict):
        return numbers([value[name] for name in sorted(value)])
    if isinstance(value, list):
        return [number for item in value for number in numbers(item)]
    return [] if isinstance(value, str) else [value]


@pytest.mark.parametrize(("options", "reference"), [({}, PLAIN), (OPTIONS, VARIED)], ids=["plain", "varied"])
def test_no_stage_moves_without_a_new_version(tmp_path, options, reference):
    fields = {"hierarchy": {"K": 2, "gamma": 1.5}, "pq": {"s": 2, "k": 32}, "gating": {"beta": 2}} | options
    sweep = replace(small(**fields), recipes={"fast": {}})
    store = Home.open(tmp_path).store("small")
    artifacts = [open_subsets(sweep, Home.open(tmp_path))[0].prepared(store)[0]]
    for run in (run_trial, run_final):
        run(sweep.settings({}), Origin(artifacts[0]), InlineRunner(store, artifacts.append))

    found = {}
    for artifact in reversed(artifacts):  # leaves the first of each stage
        parts = (part.digest for name, part in artifact.parts.items() if name != GUESSES)
        digests = filter(None, [artifact.digest, *parts])
        tensors = [
            tensor for digest in digests for tensor in safetensors.torch.load(store.read(digest)).values()
        ]
        energy = sum(float(tensor.double().square().sum()) for tensor in tensors)
        found[stage_of(artifact.key)] = [
            energy,
            *numbers([artifact.curves.get("train_loss", []), artifact.result]),
        ]
    assert found.keys() - {"timing"} == reference.keys()
    for stage, (version, values) in reference.items():
        one_image = 2.6 if stage in ("score", "test", "average") else 0  # another CPU rounds differently
        assert (VERSIONS[stage], found[stage]) == (version, pytest.approx(values, rel=0.03, abs=one_image)), (
            stage
        )
