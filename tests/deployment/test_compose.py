"""`mlflow/compose.yaml`, as Compose reads it. That needs no Docker engine."""

import json
import secrets
import subprocess

import pytest

from tests.deployment.test_start_script import ACCEPTED, ADMIN, ARTIFACTS, KEY, URLS, refusal
from tests.servers import ROOT, program

pytestmark = pytest.mark.slow

SECRETS = {name: secrets.token_hex(24) for name in ("PGPASSWORD", ADMIN, KEY)}


def config(folder, settings):
    lines = [(ROOT / "mlflow" / ".env.example").read_text(), *map("=".join, settings.items())]
    (folder / ".env").write_text("\n".join(lines))
    command = [program("docker-compose"), "--file", ROOT / "mlflow" / "compose.yaml"]
    command += ["--env-file", folder / ".env", "config", "--format", "json"]
    return subprocess.run(command, env={"HOME": str(folder)}, capture_output=True, text=True)


def services(folder, **settings):
    done = config(folder, SECRETS | settings)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def published(service):
    return [(port["host_ip"], port["published"]) for port in service.get("ports", [])]


@pytest.mark.parametrize("missing", SECRETS)
def test_no_secret_has_a_default(tmp_path, missing):
    done = config(tmp_path, {name: value for name, value in SECRETS.items() if name != missing})
    assert done.returncode != 0
    assert missing in done.stderr


def test_only_the_server_is_published_on_loopback_and_the_script_takes_its_settings(tmp_path):
    found = services(tmp_path)
    assert (published(found["postgres"]), published(found["mlflow"])) == ([], [("127.0.0.1", "5000")])
    server, database = found["mlflow"].pop("environment"), found["postgres"].pop("environment")
    assert server["PGHOST"] == "postgres"
    for ours, theirs in {"PGUSER": "USER", "PGPASSWORD": "PASSWORD", "PGDATABASE": "DB"}.items():
        assert server[ours] == database[f"POSTGRES_{theirs}"]
    assert [volume["target"] for volume in found["mlflow"]["volumes"]] == [server[ARTIFACTS]]
    given = {name: value for name, value in server.items() if value is not None}
    assert ACCEPTED in refusal(**given | {ARTIFACTS: str(tmp_path / "volume")})
    assert not any(secret in json.dumps(found) for secret in SECRETS.values())


def test_the_settings_for_a_network_and_a_bucket_reach_the_server(tmp_path):
    passed = {URLS: "http://tracking.internal:8080", ARTIFACTS: "s3://b/mlflow", "AWS_ACCESS_KEY_ID": "key"}
    server = services(tmp_path, MLFLOW_HOST="10.1.2.3", MLFLOW_PORT="8080", **passed)["mlflow"]
    assert published(server) == [("10.1.2.3", "8080")]
    assert passed.items() <= server["environment"].items()
    assert server["environment"].get("AWS_ENDPOINT_URL") is None
