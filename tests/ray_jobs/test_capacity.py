import pytest

from hdcnn_core.errors import InputError
from ray_jobs.cluster.capacity import Capacity, Shape
from ray_jobs.cluster.preflight import settled_shapes
from tests.sweeps.inline import small

MIXED = [{"CPU": 4}, {"CPU": 64, "GPU": 4}, {"CPU": 1, "GPU": 2}]


@pytest.mark.parametrize(
    ("nodes", "asked", "shape", "groups"),
    [
        ([{"CPU": 2}], {}, Shape(cpus=2), 1),
        ([{"CPU": 12}, {}], {}, Shape(cpus=6), 2),
        ([{"CPU": 2}], {"workers": 2}, Shape(2, cpus=1), 1),
        ([{"CPU": 8}], {"cpus": 3}, Shape(cpus=3), 2),
        (MIXED, {}, Shape(gpus=1), 6),
        (MIXED, {"workers": 4}, Shape(4, gpus=1), 1),
        (MIXED, {"gpus": 0.1}, Shape(gpus=0.1), 60),
        (MIXED, {"gpus": 0.6}, Shape(gpus=0.6), 6),
        (MIXED, {"cpus": 2}, Shape(cpus=2, gpus=1), 4),
        (MIXED, {"gpus": 0, "cpus": 4}, Shape(cpus=4), 17),
    ],
)
def test_what_is_left_open_uses_every_gpu_or_else_every_core(nodes, asked, shape, groups):
    capacity = Capacity(nodes)
    found = settled_shapes(small(resources={"fine": asked}), capacity, elastic=False).by_stage["fine"]
    assert (found, capacity.count(found)) == (shape, groups)


@pytest.mark.parametrize(
    ("resources", "message"),
    [
        ({"base": {"workers": 3}}, r"resources.base: there is no room for 3 workers .* 2 CPU and 0 GPU"),
        ({"default": {"gpus": 1}}, "resources.default: there is no room for 1 worker with 1 GPU"),
        ({"base": {"gpus": 4}}, "resources.base: .* set workers: 4"),
        ({"base": {"gpus": 0.5, "workers": 2}}, "resources.base: .*gpus: 1 for several"),
        ({"base": {"gpu": 1}}, "resources.base.gpu: .*gpus"),
        ({"finetuning": {}}, "resources.finetuning: .*finetune"),
    ],
)
def test_what_cannot_be_had_is_refused(resources, message):
    with pytest.raises(InputError, match=message):
        settled_shapes(small(resources=resources), Capacity([{"CPU": 2}]), elastic=False)
