"""16-bit, long and very large images."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from PIL import Image

from hdcnn_core.data import images
from hdcnn_core.data.images import decode, open_image, transform
from hdcnn_core.data.images.memory import Budget
from hdcnn_core.data.images.transform import ImageTransform
from hdcnn_core.data.prepare import Options, prepare_subset
from tests.deep_images import png, tiff
from tests.samples import Roomy, encode, write_files

WRITERS = {
    "png": png,
    "tiff": tiff,
    "big-endian": partial(tiff, order=">"),
    "deflate": partial(tiff, deflate=True),
    "big-endian deflate": partial(tiff, order=">", deflate=True),
    "planar": partial(tiff, planar=True),
    "planar deflate": partial(tiff, order=">", planar=True, deflate=True),
}


@pytest.fixture
def prepared(tmp_path, source):
    def prepare(train, test=(), **options):
        """The images alternate between two classes."""
        files = {
            f"{split}/{'ab'[number % 2]}/{number:03}.png": image
            if isinstance(image, bytes)
            else encode(image)
            for split, some in {"train": train, "test": test}.items()
            for number, image in enumerate(some)
        }
        return prepare_subset(
            source(write_files(tmp_path / "data", files)), [0, 1], Roomy(), Options(**options)
        )

    return prepare


def noise(count, low=0, high=256, shape=(16, 16), seed=0):
    return np.random.default_rng(seed).integers(
        low, high, (count, *shape), np.uint16 if high > 256 else np.uint8
    )


@pytest.mark.parametrize(
    ("kind", "channels"),
    [(kind, n) for kind in WRITERS for n in ((3, 4) if "planar" in kind else (1, 2, 3, 4))],
)
def test_every_kind_of_16_bit_image_keeps_its_low_byte(kind, channels, monkeypatch):
    monkeypatch.setattr(images, "BAND_PIXELS", 14)
    [values], colours = noise(1, 1000, 1256, (5, 7, channels)), 1 if channels < 3 else 3
    values[..., colours:], values[0, 0, colours:] = 65535, 0
    expected = np.broadcast_to(values[..., :colours] - 1000, (5, 7, 3)).copy()
    if channels > colours:
        expected[0, 0] = 255
    encoded = WRITERS[kind](values)
    np.testing.assert_equal(ImageTransform((7, 5), levels=(1000, 1255)).pixels(open_image(encoded)), expected)
    assert (np.asarray(decode(encoded))[1:] == values[1:, :, :colours] >> 8).all()


@pytest.mark.parametrize("kind", ["tiff", "big-endian", "deflate", "big-endian deflate"])
def test_a_signed_16_bit_tiff_is_offset_by_32768(kind):
    [values] = noise(1, shape=(5, 7, 1))
    encoded = WRITERS[kind](values.astype(np.int16) - 100)
    found = ImageTransform((7, 5), levels=(32668, 32923)).pixels(open_image(encoded))
    np.testing.assert_equal(found, values.repeat(3, axis=2))


def test_a_32_bit_tiff_is_refused():
    with pytest.raises(ValueError, match="32-bit pixels"):
        decode(encode(Image.new("I", (2, 2)), "TIFF"))


def test_a_no_data_border_does_not_widen_the_range(prepared):
    train = noise(40, 29500, 29700)
    train[:, :, 0], train[::10, :, -3:] = 0, 65535
    pixels = prepared(train).arrays["images"][0, ..., 0].astype(int)
    assert (pixels[:, 0] == 0).all()
    assert (pixels[:, -3:] == 255).all()
    assert np.ptp(pixels[:, 1:-3]) > 140


def test_the_range_ignores_hot_pixels_a_saturated_image_and_the_test_split(prepared):
    train = noise(80, 200, 1200)
    train[:, 3, 4:7], train[::2, 9, 9], train[5] = 65535, 0, 65535
    arrays, found, *_ = prepared(train, noise(40, 0, 30000))
    assert found.levels == pytest.approx((200, 1200), abs=25)
    assert np.corrcoef(arrays["images"][0, 10:, :, 0].ravel(), train[0, 10:].ravel())[0, 1] > 0.999


def test_a_set_that_fills_the_range_keeps_its_high_bytes(prepared):
    new, old = (prepared(noise(20, 3000, 50000), version=version) for version in (2, 1))
    assert new.transform.levels is None
    np.testing.assert_equal(new.arrays, old.arrays)


def test_8_bit_images_among_12_bit_ones_stay_as_they_are(prepared):
    shallow = noise(20)
    arrays, found, *_ = prepared([*shallow, *noise(20, 0, 4096)])
    assert found.levels == pytest.approx((0, 4096), abs=100)
    np.testing.assert_equal(arrays["images"][0, ..., 0], shallow[0])


def test_dark_images_look_the_same_in_8_and_16_bits(prepared):
    dark = noise(40, 0, 60)
    assert prepared([*dark[:20], *dark[20:].astype(np.uint16) * 257]).transform.levels is None


def test_images_that_differ_only_in_their_low_bytes_are_not_copies(tmp_path, read):
    files = {f"{'ab'[n % 2]}/{n}.png": encode(image) for n, image in enumerate(noise(6, 256, 512))}
    assert read(write_files(tmp_path / "data", files)).copies == 0


@pytest.mark.parametrize(
    ("shapes", "options", "whole", "size"),
    [
        ([(16, 95), (16, 96), (16, 97)], {}, True, (96, 16)),
        ([(95, 16), (96, 16), (97, 16)], {}, True, (16, 96)),
        ([(16, 96)], {"size": 24}, True, (24, 24)),
        ([(16, 16)] * 8 + [(16, 96)], {}, True, (16, 16)),
        ([(100, 3000), (100, 3001)], {}, True, (1024, 64)),
        ([(270, 480), (279, 496)], {}, True, (224, 224)),
        ([(64, 32), (66, 33)], {}, True, (32, 32)),
        ([(27, 64), (28, 67)], {}, True, (27, 27)),
        ([(24, 32), (36, 24), (24, 36)], {}, False, (24, 24)),
        ([(24, 32)], {"size": 24, "resize": "whole"}, True, (24, 24)),
        ([(16, 95), (16, 96)], {"resize": "crop"}, False, (16, 16)),
    ],
)
def test_long_images_are_kept_whole_and_photos_are_cropped(prepared, shapes, options, whole, size):
    train = [noise(1, 0, 100, shapes[n % len(shapes)], seed=n)[0] for n in range(18)]
    for image in train:
        along = image if image.shape[1] >= image.shape[0] else image.T
        along[:, : along.shape[1] // 8] = 255
    arrays, found, *_ = prepared(train, **options)
    assert (found.whole, found.size) == (whole, size)
    assert (arrays["images"][:, 0, 0] > 200).all() == whole


def test_long_test_images_do_not_decide(prepared):
    assert not prepared(noise(10), noise(30, shape=(16, 96))).transform.whole


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("orientation", [1, 6])
def test_a_large_image_is_reduced_and_looks_the_same(format, orientation, monkeypatch):
    monkeypatch.setattr(transform, "LARGE_PIXELS", 1000)
    monkeypatch.setattr(images, "BAND_PIXELS", 10_000)
    (exif := Image.Exif())[images.ORIENTATION] = orientation
    smooth = Image.fromarray(noise(1, shape=(4, 6, 3))[0]).resize((1601, 1101))
    encoded = encode(smooth, format, exif=exif)
    exact = ImageTransform((8, 8)).pixels(open_image(encoded))
    reduced = ImageTransform((8, 8), reduce_large=True).pixels(image := open_image(encoded))
    assert np.abs(exact.astype(int) - reduced).max() <= 8
    assert (max(image.size) == 801) == (format == "JPEG")


def test_threads_never_hold_more_than_the_budget_but_for_one_large_request():
    budget, held, seen, lock = Budget(10), [], [], threading.Lock()

    def hold(size):
        with budget.reserve(size):
            with lock:
                held.append(size)
                seen.append(list(held))
            threading.Event().wait(0.001)
            with lock:
                held.remove(size)

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(hold, np.random.default_rng(0).integers(1, 13, 200).tolist()))
    assert all(sum(sizes) <= 10 or len(sizes) == 1 for sizes in seen)
    assert max(map(len, seen)) > 1


PEAK = """
import os, re, sys
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from hdcnn_core.data.images import parallel
from hdcnn_core.data.images.transform import ImageTransform
from hdcnn_core.deploy.inputs import pictures_in
assert parallel.THREADS == 1
parallel.THREADS, parallel.CHUNK = 4, 1
list(parallel.map_images(pictures_in(sys.argv[1:]), ImageTransform((8, 8), reduce_large=True).pixels))
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="it needs Linux")
@pytest.mark.parametrize(("name", "megabytes"), [("a.jpg", 200), ("a.png", 300)])
@pytest.mark.slow
def test_four_threads_on_very_large_images_take_little_memory(tmp_path, name, megabytes):
    Image.new("L", (9500, 9500), 90).save(tmp_path / name)
    done = subprocess.run(
        [sys.executable, "-c", PEAK, *[tmp_path / name] * 4], capture_output=True, check=True
    )
    assert int(done.stdout) / 1000 < megabytes
    assert not done.stderr  # Pillow warns of an image of this size


RETAINED = """
import re, threading
from PIL import Image
import hdcnn_core.data.images
def resident():
    return int(re.search(r"VmRSS:\\s*(\\d+)", open("/proc/self/status").read())[1])
def work():
    for _ in range(3):
        image, small = Image.new("RGB", (8000, 4000), "red"), bytes(2**20)
        del image
    print(resident() - before)
before = resident()
threading.Thread(target=work).start()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux")
@pytest.mark.slow
def test_a_thread_gives_back_the_memory_of_a_large_image():
    done = subprocess.run([sys.executable, "-c", RETAINED], capture_output=True, check=True)
    assert int(done.stdout) / 1000 < 40
