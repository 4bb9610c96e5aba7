"""Stored stages are reused by key, so a stage whose result moves must get a new version.

If this fails, raise that stage's version in `sweeps/stages/`, and then update its row here.
"""

from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
from sklearn.datasets import load_digits

from sweeps.engine.home import Home
from sweeps.engine.store import TrialInputs, stage_of, version_of
from sweeps.run.trial_job import TrialJob
from sweeps.sources.data import open_subsets
from sweeps.stages.shared.scoring import PREDICTIONS
from tests.samples import encode, write_parquet
from tests.sweeps.inline import InlineRunner, small

# Version, and: the sum of squares of the stage's file, then its losses and findings.
PLAIN = {
    "data": (1, [1.194e9, 0, 280, 40, 40, 40]),
    "base": (1, [48655, 1.9801, 0.94883, 0.50014, 246820, 1531100, 61338]),
    "confusion": (1, [13.884]),
    "hierarchy": (1, [0, 0, 2, 3, 4, 5, 6, 7, 1, 8, 9, 0, 2, 3, 4, 5, 6, 7, 9, 1, 8, 9]),
    "fine": (1, [2733.5, 0.29293, 225330, 885760, 56072]),
    "compress": (1, [259.45, 142380]),
    "outputs": (1, [64.587]),
    "score": (1, [0, 5, 0, 0, 0, 0.875, 0.35]),
    "test": (1, [0, 5, 5, 5, 0]),
}
VARIED = {
    "data": (1, [1.1146e9, 1, 280, 40, 40, 40]),
    "zca": (1, [2181.0]),
    "base": (1, [5285.7, 2.6135, 2.3896, 574850, 1011500, 139630]),
    "confusion": (1, [5.9774]),
    "hierarchy": (1, [0, 0, 1, 3, 9, 2, 4, 5, 6, 7, 8, 0, 1, 3, 7, 9, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9]),
    "fine": (1, [5910.4, 1.7372, 502600, 468860, 124740]),
    "finetune": (1, [19899, 1.6701, 0.5, 1]),
    "compress": (1, [1843.6, 135520]),
    "outputs": (1, [31.937, 8.3508, 9.7586]),
    "score": (1, [8.5987, 92.5, 90, 90, 42.5, 0.775, 1]),
    "average": (1, [0, 85, 85, 40]),
    "test": (1, [9.3413, 95, 92.5, 92.5, 47.5]),
}
OPTIONS = {
    "augment": {"flip": True, "alternate": True, "scale": 1.2, "cutout": 0.25},
    "model": {"backbone": "compact", "width": 0.25, "shared": 2, "zca": True, "init": "he"},
    "base": {"epochs": 2, "batch_size": 32, "label_smoothing": 0.2},
    "finetune": {"iterations": 4, "batch_size": 32, "optimizer": "sgd", "lr": 0.01, "decay_at": [0.5]},
    "pq": {"s": 1, "k": 64},
    "compression": {"delta": True, "shared_centres": True},
    "gating": {"beta": 2, "confidence": 0.9, "mixture": "by_class"},
    "score": {"views": "dense"},
    "ensemble": 2,
}


def write_coloured_digits(folder):
    """On grey images half of the whitening filters are arbitrary, and differ between LAPACK builds."""
    digits = load_digits()
    noise = np.random.default_rng(0).integers(32, size=(*digits.images.shape, 3))
    pixels = (14 * digits.images[..., None] + noise).astype(np.uint8)
    names = list("0123456789")
    write_parquet(folder / "train.parquet", list(map(encode, pixels)), digits.target.tolist(), names)
    return str(folder)


def numbers(value):
    if isinstance(value, dict):
        return numbers([value[name] for name in sorted(value)])
    if isinstance(value, list):
        return [number for item in value for number in numbers(item)]
    return [] if isinstance(value, str) else [value]


@pytest.mark.parametrize(("options", "reference"), [({}, PLAIN), (OPTIONS, VARIED)], ids=["plain", "varied"])
def test_no_stage_moves_without_a_new_version(tmp_path, options, reference):
    fields = {"hierarchy": {"K": 2, "gamma": 1.5}, "pq": {"s": 2, "k": 32}, "gating": {"beta": 2}} | options
    if options:
        fields["data"] = {"source": write_coloured_digits(tmp_path / "digits"), "per_class": 40}
    sweep = replace(small(**fields), recipes={"fast": {}})
    store = Home.open(tmp_path).store("small")
    artifacts = [open_subsets(sweep, Home.open(tmp_path))[0].prepared(store)[0]]
    for run in (TrialJob.run, TrialJob.test):
        run(TrialJob(sweep.settings({}), TrialInputs(artifacts[0])), InlineRunner(store, artifacts.append))

    found, versions = {}, {stage_of(artifact.key): version_of(artifact.key) for artifact in artifacts}
    for artifact in reversed(artifacts):  # leaves the first of each stage
        parts = (part.digest for name, part in artifact.parts.items() if name != PREDICTIONS)
        digests = filter(None, [artifact.digest, *parts])
        tensors = [
            tensor for digest in digests for tensor in safetensors.torch.load(store.read(digest)).values()
        ]
        if stage_of(artifact.key) == "compress":  # the order of centres is arbitrary, and so are the codes
            tensors = [tensor for tensor in tensors if tensor.is_floating_point()]
        energy = sum(float(tensor.double().square().sum()) for tensor in tensors)
        artifact.result.pop("logit_scale", None)  # it is in the weights too
        artifact.result.pop("sketch", None)
        found[stage_of(artifact.key)] = [
            energy,
            *numbers([artifact.curves.get("train_loss", []), artifact.result]),
        ]
    assert found.keys() - {"timing"} == reference.keys()
    for stage, (version, values) in reference.items():
        # Another CPU rounds differently, and one image is 2.5 points.
        slack = {"score": 2.6, "test": 2.6, "average": 5.1}.get(stage, 0)
        assert (versions[stage], found[stage]) == (version, pytest.approx(values, rel=0.03, abs=slack)), stage
