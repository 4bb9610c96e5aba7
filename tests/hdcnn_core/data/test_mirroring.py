import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from sklearn.datasets import load_sample_images

from hdcnn_core.data.mirroring import mirrored_pairs, thumbnail
from hdcnn_core.data.prepare import Options, prepare_subset
from tests.samples import Roomy, encode, write_files


def letters(alphabet, count, seed=0, slant=0.0):
    """Each is drawn on noise, at a random size, place and angle, and sheared by up to `slant`."""
    random, drawn = np.random.default_rng(seed), []
    for letter, shear in zip(alphabet * count, np.linspace(0, slant, len(alphabet) * count), strict=True):
        font = ImageFont.load_default(int(random.integers(24, 40)))
        ImageDraw.Draw(mask := Image.new("L", (64, 64))).text((32, 32), letter, 255, font, "mm")
        mask = mask.transform(mask.size, Image.Transform.AFFINE, (1, shear, -32 * shear, 0, 1, 0))
        mask = mask.rotate(random.uniform(-10, 10), translate=random.integers(-10, 11, 2).tolist())
        (image := Image.fromarray(random.integers(0, 90, (64, 64, 3), np.uint8))).paste("white", mask=mask)
        drawn.append(thumbnail(np.asarray(image)))
    return drawn, np.tile(np.arange(len(alphabet)), count)


@pytest.mark.parametrize(
    ("alphabet", "expected"),
    [
        ("<>", {"horizontal": (0, 1)}),
        ("abcdefghkmrs", {"horizontal": (1, 3)}),
        ("bp", {"vertical": (0, 1)}),
        ("69", {"both": (0, 1)}),
        ("EFKR4", {}),
    ],
)
@pytest.mark.slow
def test_a_flip_is_found_only_if_it_turns_a_class_into_another(alphabet, expected):
    found = mirrored_pairs(*letters(alphabet, 40))
    assert expected.items() <= found.items()
    # Training asks only whether there is a horizontal pair, and whether there is any.
    assert ("horizontal" in found, bool(found)) == ("horizontal" in expected, bool(expected))


@pytest.mark.parametrize(
    ("alphabet", "expected"),
    [("bd", (0, 1)), ("pq", (0, 1)), ("bcdehk", (0, 2)), ("EFKR4", None), ("cehk", None)],
)
@pytest.mark.slow
def test_a_slant_that_the_classes_share_neither_hides_nor_makes_a_pair(alphabet, expected):
    assert mirrored_pairs(*letters(alphabet, 60, slant=0.3)).get("horizontal") == expected


def shots(random, photo, count):
    """Shots of one scene, each a little moved."""
    top, left = random.integers(20, 250), random.integers(20, 450)
    return [photo[top + y :, left + x :][:128, :128] for y, x in random.integers(-8, 9, (count, 2))]


def test_left_and_right_views_of_a_scene_are_found():
    views = shots(np.random.default_rng(0), load_sample_images().images[0], 40)
    thumbnails = [thumbnail(view[:, ::-1] if number % 2 else view) for number, view in enumerate(views)]
    assert "horizontal" in mirrored_pairs(thumbnails, np.arange(40) % 2)


@pytest.mark.slow
def test_classes_that_are_a_few_runs_of_similar_shots_are_not_taken_for_mirror_images():
    random, photos = np.random.default_rng(0), load_sample_images().images
    thumbnails = [thumbnail(view) for scene in range(120) for view in shots(random, photos[scene % 2], 8)]
    assert "horizontal" not in mirrored_pairs(thumbnails, np.arange(960) // 32)


def test_blank_images_and_a_class_of_one_image_give_no_pair():
    assert mirrored_pairs(list(np.zeros((5, 32, 32, 3), np.uint8)), np.array([0, 0, 1, 1, 2])) == {}


@pytest.mark.slow
def test_only_training_images_decide(tmp_path, source):
    for folder, (train, test) in {"training": ("bd", "EK"), "testing": ("EK", "bd")}.items():
        for split, alphabet in {"train": train, "validation": test, "test": test}.items():
            drawn = enumerate(zip(*letters(alphabet, 30, len(split)), strict=True))
            write_files(tmp_path / folder, {f"{split}/{y}/{n}.png": encode(x) for n, (x, y) in drawn})
        pairs = prepare_subset(source(tmp_path / folder), [0, 1], Roomy(), Options()).mirrored_pairs
        assert ("horizontal" in pairs) == (train == "bd")


@pytest.mark.parametrize("name", ["cifar10-10k", "tiny-imagenet-sample.zip", "crc-sample.zip"])
@pytest.mark.parametrize("per_class", [10, None])
@pytest.mark.slow
def test_photographs_keep_every_flip(real_data, source, name, per_class):
    found = source(real_data / name)
    assert prepare_subset(found, range(len(found.classes)), Roomy(), Options(per_class)).mirrored_pairs == {}
