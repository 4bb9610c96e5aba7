import pytest

from hdcnn_core.errors import InputError
from ray_jobs.cluster.capacity import Capacity, GroupSpec
from ray_jobs.cluster.preflight import resolve_specs
from tests.sweeps.inline import small

MIXED = [{"CPU": 4}, {"CPU": 64, "GPU": 4}, {"CPU": 1, "GPU": 2}]


@pytest.mark.parametrize(
    ("nodes", "asked", "spec", "groups"),
    [
        ([{"CPU": 2}], {}, GroupSpec(cpus=2), 1),
        ([{"CPU": 12}, {}], {}, GroupSpec(cpus=6), 2),
        ([{"CPU": 2}], {"workers": 2}, GroupSpec(2, cpus=1), 1),
        ([{"CPU": 8}], {"cpus": 3}, GroupSpec(cpus=3), 2),
        (MIXED, {}, GroupSpec(gpus=1), 6),
        (MIXED, {"workers": 4}, GroupSpec(4, gpus=1), 1),
        (MIXED, {"gpus": 0.1}, GroupSpec(gpus=0.1), 60),
        (MIXED, {"gpus": 0.6}, GroupSpec(gpus=0.6), 6),
        (MIXED, {"cpus": 2}, GroupSpec(cpus=2, gpus=1), 4),
        (MIXED, {"gpus": 0, "cpus": 4}, GroupSpec(cpus=4), 17),
    ],
)
def test_what_is_left_open_uses_every_gpu_or_else_every_core(nodes, asked, spec, groups):
    capacity = Capacity(nodes)
    found = resolve_specs(small(resources={"fine": asked}), capacity, elastic=False).by_stage["fine"]
    assert (found, capacity.count(found)) == (spec, groups)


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
        resolve_specs(small(resources=resources), Capacity([{"CPU": 2}]), elastic=False)
