"""Sweeps on images that a top byte, a square crop or mirroring would ruin, from training to prediction."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import torch

from hdcnn_core.deploy import load, predict
from hdcnn_core.deploy.onnx_graph import Graph
from hdcnn_core.deploy.package import Package
from hdcnn_core.training.batches import CropWindow, Images
from sweeps.commands.export import export
from sweeps.engine.home import Home
from sweeps.engine.store import Artifact, TrialInputs
from sweeps.sources.data import open_subsets
from sweeps.sources.preprocessing import flips, preprocessing_notes, scoring_views
from sweeps.tracking.loader import _load_pyfunc
from tests.samples import encode, write_files
from tests.sweeps.inline import manifests, run_inline, small

pytestmark = pytest.mark.slow


def faint_stripes(random, k):
    stripes = (np.mgrid[:16, :16][k] + random.integers(4)) // 2 % 2
    return (random.integers(200, 1200) + 30 * stripes + random.integers(0, 30, (16, 16))).astype(np.uint16)


def strip_with_coloured_ends(random, k):
    pixels = random.integers(0, 128, (8, random.integers(46, 51), 3), np.uint8)
    pixels[:, :10, k] += 100
    pixels[:, -10:, k] += 100
    return pixels


def ramp(random, k):
    return (random.integers(0, 100, (16, 16)) + np.linspace(0, 150, 16)[:: 1 - 2 * k]).astype(np.uint8)


def folder_of(draw, folder):
    random = np.random.default_rng(0)
    counts = {"train": 160, "test": 40}
    names = [(f"{split}/{n % 2}/{n:03}.png", n % 2) for split, count in counts.items() for n in range(count)]
    return str(write_files(folder, {name: encode(draw(random, k)) for name, k in names}))


def flat(source, **fields):
    return small(data={"source": source}, hierarchy=None, base={"epochs": 8, "batch_size": 32}, **fields)


@pytest.mark.parametrize(
    ("draw", "note"),
    [
        (faint_stripes, "16-bit values from"),
        (strip_with_coloured_ends, "whole images"),
        (ramp, "'0' into '1'"),
    ],
)
def test_the_signal_reaches_the_net_and_its_export(tmp_path, draw, note):
    sweep = flat(folder_of(draw, tmp_path / "data"), score={"views": "dense"})
    best = run_inline(sweep, home := tmp_path / "home").best
    assert best["test_error"] <= 5
    [data] = manifests(home, "data")
    assert note in " ".join(preprocessing_notes([sweep.settings({})], data))

    export("small", model := tmp_path / "model", home=home)
    files = sorted((tmp_path / "data" / "test").glob("*/*"))
    answers = list(predict(model, files, precision="float32"))
    wrong = [answer.label != file.parent.name for answer, file in zip(answers, files, strict=True)]
    assert 100 * np.mean(wrong) == pytest.approx(best["test_error"])
    stored = safetensors.numpy.load_file(home / "store" / "files" / data.digest)["images"][-len(files) :]
    expected = load(model, precision="float32").probabilities(stored)
    assert [answer.probability for answer in answers] == expected.max(dim=1).values.tolist()
    torch.testing.assert_close(Graph(Package.open(model)).eval()(torch.tensor(stored)), expected)

    served = _load_pyfunc(str(model)).predict(pd.DataFrame({"image": [file.read_bytes() for file in files]}))
    assert served["label"].tolist() == [answer.label for answer in answers]


def test_the_papers_recipe_crops_also_as_a_point_or_a_variant(tmp_path):
    data, home = (
        {"source": folder_of(strip_with_coloured_ends, tmp_path / "data")},
        Home.open(tmp_path / "home"),
    )
    subsets = open_subsets(small(data=data, space={"recipe": ["fast", "paper"]}), home)
    assert [subset.prepared(home.store())[0].result["size"] for subset in subsets] == ["48×8", "8×8"]
    varied = small(data=data, variants={"old": {"recipe": "paper"}})
    assert varied.settings({}, "old").data in [subset.data for subset in open_subsets(varied, home)]


def data_with(*unsafe):
    result = {"mirror": "horizontal" not in unsafe, "mirrored_pairs": dict.fromkeys(unsafe, ("a", "b"))}
    return Artifact(key="", spec={}, inputs={}, result=result)


@pytest.mark.parametrize(
    ("unsafe", "flip", "expected"),
    [
        ((), None, (True, True)),
        (("vertical",), None, (True, False)),
        (("both",), None, (True, False)),
        (("horizontal",), None, (False, False)),
        (("horizontal", "vertical"), True, (True, True)),
        ((), False, (False, False)),
    ],
)
def test_training_flips_only_where_that_is_safe_or_asked_for(unsafe, flip, expected):
    settings = small(augment={"flip": flip, "vertical": True}).settings({})
    assert flips(settings, data_with(*unsafe)) == expected


@pytest.mark.parametrize(("views", "count"), [(2, 1), (10, 5), ("dense", 1)])
def test_scoring_sees_no_mirror_image_unless_training_does_or_the_sweep_is_old(views, count):
    sweep, origin = small(score={"views": views}), TrialInputs(data_with("horizontal"))
    rising = torch.arange(8).expand(1, 3, 8, 8).permute(0, 2, 3, 1)
    images = Images(rising, first := torch.tensor([0]), first, CropWindow((6, 6), (1, 1)))
    [[seen]] = images.views(scoring_views(sweep.settings({}), origin))
    assert seen.shape[1] == count
    assert (seen.diff() > 0).all()
    old = replace(sweep, recipes={"fast": {}}).settings({})
    assert (
        scoring_views(old, origin)
        == scoring_views(sweep.settings({}), TrialInputs(data_with()))
        == old.viewing
    )
