import shutil
from dataclasses import replace

import pytest

from sweeps.engine.home import Home
from sweeps.results.stored import StoredSweep
from sweeps.studies.hdcnn.report.search_result import search_results
from tests.samples import pictures, write_parquet
from tests.sweeps.inline import run_inline, small

HOSTILE = [
    "</script><script>window.ran = 1</script>",
    '"><img src=//example.invalid/x onerror="window.ran = 1">',
    "{{ 7 * 7 }} &amp; 'ß猫'",
    "</text></svg><h1>x",
]
SPACE = {"hierarchy.K": [2, 3], "hierarchy.gamma": [None, 20], "pq": [None, {"s": 4, "k": 4}]}


@pytest.fixture(scope="package")
def finished(tmp_path_factory):
    """A home with a grid on the digits, and a sweep on classes with hostile names."""
    folder = tmp_path_factory.mktemp("report")
    space = SPACE | {"gating.beta": [1, None]}
    run_inline(small(space=space, controls=["base", "equal_compute", "ensemble"]), folder / "home")
    write_parquet(folder / "<b>" / "train.parquet", *pictures(20), names=HOSTILE)
    data = {"source": str(folder / "<b>")}
    space = {"hierarchy.gamma": [None, 50], "gating.beta": [1, None]}
    run_inline(
        small(name="odd", data=data, space=space, search={"per": "hierarchy.gamma"}),
        folder / "home",
    )
    return folder / "home"


@pytest.fixture
def home(finished, tmp_path):
    """A copy to change."""
    return shutil.copytree(finished, tmp_path / "home", ignore=shutil.ignore_patterns("ml*"))


def opened(home, name="small"):
    return StoredSweep.open(Home.open(home), name)


def result_of(stored, trials=None):
    [result] = search_results(stored)
    return replace(result, trials=trials) if trials else result


def texts(page, selector):
    return [found.get_text(" ", strip=True) for found in page.select(selector)]
