"""One small sweep whose finalists are of every kind, on digits that are wider than they are high."""

from dataclasses import dataclass
from pathlib import Path

import pytest
import torch

from sweeps.commands.export import export
from sweeps.engine.home import Home
from sweeps.results.stored import StoredSweep
from tests.sweeps.deploy.digits import QUICK, write_digits
from tests.sweeps.inline import run_inline, small

KINDS = {
    "nothing-shared": {"model.shared": 0},
    "all-shared": {"model.shared": 3},
    "head": {"model.head": [16], "model.shared": 3, "pq": {"s": 2, "k": 4}},
    "tuned": {"finetune": {"iterations": 2, "batch_size": 32}, "score.views": 2},
    "delta": {"pq": {"s": 5, "k": 16}, "compression": {"delta": True, "shared_centres": True}},
    "sure": {"gating": {"beta": 0.5, "confidence": 0.4, "mixture": "by_class"}},
    "zca-ensemble": {"model.zca": True, "ensemble": 2, "score.views": 10, "compression.int8": True},
    "dense": {
        "score": {"views": "dense", "scales": [0.75, 1.5]},
        "hierarchy": {"groups": [["0"], list("123456789")], "gamma": None},  # one has no component
    },
}


@dataclass(frozen=True)
class Swept:
    home: Path
    test_images: Path
    rows: dict
    """By variant or control. The search's own trial is under None."""

    @property
    def stored(self):
        return StoredSweep.open(Home.open(self.home), "small")

    def export(self, kind, out, **options):
        export("small", out, trial=self.rows[kind]["trial"], home=self.home, **options)
        return out


@pytest.fixture(autouse=True)
def float32_on_a_gpu_too(monkeypatch):
    """The sweeps here are tested on the CPU, and a loaded model takes a GPU if there is one."""
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@pytest.fixture(scope="session")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("swept")
    source = write_digits(folder / "digits", sizes=[(12, 8)])
    fields = {
        "hierarchy": {"K": 2, "gamma": 3},
        "gating": {"beta": 1},
        "variants": KINDS,
        "controls": ["base"],
    }
    results = run_inline(small(**QUICK, **fields, data={"source": str(source)}), folder / "home")
    return Swept(folder / "home", source / "test", {row["variant"]: row for row in results.trials})


@pytest.fixture(scope="session")
def exported(swept, tmp_path_factory):
    return swept.export(None, tmp_path_factory.mktemp("exported"))
