"""Each archive in `models` holds models that a release exported, some images, and their answers then."""

import json
import os
import shutil
import tracemalloc
from pathlib import Path

import pytest
import torch

from hdcnn_core.data.images import parallel
from hdcnn_core.deploy import Prediction, Unreadable, load, predict, predictor, table
from hdcnn_core.deploy.inputs import pictures_in
from hdcnn_core.errors import InputError
from tests.samples import write_files

RELEASES = sorted(Path(__file__).with_name("models").iterdir())


@pytest.fixture
def models(tmp_path):
    shutil.unpack_archive(RELEASES[0], tmp_path, filter="data")
    return tmp_path


@pytest.mark.parametrize("archive", RELEASES, ids=lambda path: path.name)
def test_the_models_of_every_release_give_the_answers_that_they_gave_then(archive, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    shutil.unpack_archive(archive, tmp_path, filter="data")
    then = json.loads((tmp_path / "answers.json").read_text())
    for name, answers in then.items():
        found = predict(tmp_path / name, tmp_path / "images", precision="float32", trust_code=name == "own")
        assert [[label, pytest.approx(p, abs=1e-3)] for _, label, p in found] == answers, name


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "from a newer release; upgrade"),
        ({"members": 3}, "does not describe a model"),
        ({"files": {"../notes.txt": ""}}, "lies outside its folder"),
        ({"files": {}}, "is missing or has changed"),
        ({"architecture": {"backbone": "this:s", "batch_norm": True, "dropout": 0}}, "--trust-code"),
    ],
)
def test_a_description_that_cannot_be_followed_is_refused(models, change, message):
    path = models / "nin" / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=message):
        load(models / "nin")


def test_other_mistakes_are_refused(models):
    with pytest.raises(InputError, match=r"give uint8 of shape \(N, 8, 10, 3\)"):
        load(models / "nin").probabilities(torch.zeros(1, 3, 8, 10))
    with pytest.raises(InputError, match="did you mean float32"):
        load(models / "nin", precision="float")
    with pytest.raises(InputError, match=r"has no model\.json"):
        load(models / "images")
    weights = next((models / "nin").glob("base-*"))
    weights.write_bytes(weights.read_bytes()[:-1])
    with pytest.raises(InputError, match="is missing or has changed"):
        load(models / "nin")


def test_a_folder_gives_what_a_data_set_would_count_in_order(models):
    image = (models / "images" / "0.png").read_bytes()
    names = ["b/2.PNG", "b/1", "a.jpg", "c.heic", ".hidden.png", "__MACOSX/a.png"]
    folder = write_files(models / "in", dict.fromkeys(names, image) | {"notes.txt": "", "README": "text"})
    (folder / "b" / "up").symlink_to(folder)
    (folder / "broken.png").symlink_to("nowhere")
    os.mkfifo(folder / "pipe.png")
    found = [
        Path(name).relative_to(folder).as_posix() for name, _ in pictures_in([folder, folder / "README"])
    ]
    assert found == ["a.jpg", "b/1", "b/2.PNG", "broken.png", "c.heic", "README"]
    [answer] = predict(models / "nin", folder / "broken.png")
    assert answer == Unreadable(str(folder / "broken.png"), "No such file or directory")


@pytest.mark.slow
def test_memory_does_not_grow_with_the_number_of_images(models, monkeypatch):
    monkeypatch.setattr(predictor, "BATCH_IMAGES", 64)
    monkeypatch.setattr(parallel, "THREADS", 1)
    model = load(models / "resnet20")

    def peak(count):
        tracemalloc.start()
        try:
            answers = model.classify(pictures_in(models / "images" for _ in range(count // 10)))
            assert sum(isinstance(answer, Prediction) for answer in answers) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(300) * 1.5 > peak(2000)


@pytest.mark.parametrize("text", ["=A1", "+1", "-1", "@x", " =A1", "\tx", "\uff1dA1", "'=A1"])
def test_no_cell_begins_a_formula(text):
    assert table.line(Prediction(text, text, 0.5)).decode() == f"./{text},'{text},0.500000\n"
