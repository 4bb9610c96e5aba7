"""The RayJob and the launcher's file, as Ray's own autoscaler reads them. Nothing is started."""

import shlex

import yaml
from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr
from ray.autoscaler._private.util import prepare_config, validate_config

from tests.deployment.test_images import CLUSTER, arguments
from tests.servers import ROOT


def read(name):
    return yaml.safe_load((ROOT / "ray_jobs" / name).read_text())


def assert_gpus_scale_from_zero_beside_a_head_that_takes_no_stage(config):
    types = dict(config["available_node_types"])
    head = types.pop(config["head_node_type"])
    (worker,) = types.values()
    assert (head["resources"]["CPU"], head["resources"].get("GPU", 0)) == (0, 0)
    assert (worker["resources"]["GPU"], worker["min_workers"]) == (1, 0)
    assert 0 < worker["max_workers"] <= config["max_workers"]


def test_the_launcher_takes_its_file_and_would_install_nothing():
    config = prepare_config(read("cluster.yaml"))
    validate_config(config)
    assert_gpus_scale_from_zero_beside_a_head_that_takes_no_stage(config)
    assert config["auth_mode"] == "token"
    assert config["head_setup_commands"] == config["worker_setup_commands"] == []


def test_the_autoscaler_takes_the_rayjobs_cluster():
    spec = read("rayjob.yaml")["spec"]["rayClusterSpec"]
    cluster = {"metadata": {"name": "hdsweep", "namespace": "default"}, "spec": spec}
    assert_gpus_scale_from_zero_beside_a_head_that_takes_no_stage(
        _derive_autoscaling_config_from_ray_cr(cluster)
    )
    assert (spec["enableInTreeAutoscaling"], spec["authOptions"]["mode"]) == (True, "token")
    assert spec["rayVersion"] == arguments(CLUSTER)["RAY_VERSION"]


def test_every_pod_has_the_same_image_and_the_same_secrets_by_reference():
    spec = read("rayjob.yaml")["spec"]["rayClusterSpec"]
    groups = [spec["headGroupSpec"], *spec["workerGroupSpecs"]]
    head, worker = (group["template"]["spec"]["containers"][0] for group in groups)
    assert (head["image"], head["envFrom"]) == (worker["image"], worker["envFrom"])
    assert all(list(source) == ["secretRef"] for source in head["envFrom"])
    assert "env" not in head | worker


def test_the_entry_point_runs_the_mounted_sweep_in_a_home_that_outlives_the_pods():
    spec = read("rayjob.yaml")["spec"]
    *command, sweep, option, home = shlex.split(spec["entrypoint"])
    assert (command, option, home[:5]) == (["python", "-m", "ray_jobs", "run"], "--home", "s3://")
    pod = spec["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]
    mounts = {mount["mountPath"]: mount["name"] for mount in pod["containers"][0]["volumeMounts"]}
    assert mounts[sweep.rpartition("/")[0]] in [volume["name"] for volume in pod["volumes"]]
