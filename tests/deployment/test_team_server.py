"""`mlflow/start` on real PostgreSQL."""

import base64
import secrets
import stat
from pathlib import Path

import psutil
import pytest
import requests

from tests.ray_jobs.process import eventually, is_alive
from tests.servers import free_ports, postgres, team_server
from tests.sweeps.inline import mlflow_runs, run_inline, small

pytestmark = pytest.mark.slow

ELSEWHERE = "127.0.0.2"
"""The script treats this like any address of a network, yet no other machine can reach it."""
NAME = "tracking.internal"
EXPERIMENTS = "/api/2.0/mlflow/experiments/search"


@pytest.fixture(scope="module")
def database():
    with postgres() as variables:
        yield variables


@pytest.fixture(scope="module")
def server(database, tmp_path_factory):
    try:
        (port,) = free_ports(1, ELSEWHERE)
    except OSError:
        pytest.skip(f"this system's loopback has no {ELSEWHERE}")
    with team_server(
        tmp_path_factory.mktemp("server"),
        database,
        auth=True,
        MLFLOW_HOST=ELSEWHERE,
        MLFLOW_PORT=str(port),
        HDSWEEP_SERVER_URLS=f"http://{ELSEWHERE}:{port}, https://{NAME}/",
    ) as running:
        yield running


def admin(server):
    return "admin", server.settings["MLFLOW_AUTH_ADMIN_PASSWORD"]


def ask(server, login, path=EXPERIMENTS, headers=None, **body):
    with requests.Session() as session:
        session.trust_env = False  # or a proxy of the user's would be asked
        body = body or {"max_results": 10}
        return session.post(server.url + path, json=body, auth=login, headers=headers, timeout=60)


def new_user(server, name):
    password = secrets.token_hex(12)
    ask(
        server, admin(server), "/api/2.0/mlflow/users/create", username=name, password=password
    ).raise_for_status()
    return name, password


def processes(server):
    first = psutil.Process(server.process.pid)
    return [first, *first.children(recursive=True)]


def addresses(server):
    sockets = [connection for process in processes(server) for connection in process.net_connections()]
    return {connection.laddr.ip for connection in sockets if connection.status == psutil.CONN_LISTEN}


def test_beyond_loopback_only_a_real_password_is_let_in(server):
    assert addresses(server) == {ELSEWHERE}
    for login in (None, ("admin", ""), ("admin", "password"), ("admin", "password1234")):
        assert ask(server, login).status_code == 401
    assert (
        ask(server, None, "/api/2.0/mlflow/users/create", username="x", password="y" * 20).status_code == 401
    )
    assert ask(server, admin(server)).status_code == 200


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": NAME, "Origin": f"https://{NAME}"}, 200),  # a browser, through a proxy
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),  # through a tunnel
        ({"Host": "other.internal"}, 403),
        ({"Host": NAME, "Origin": "https://other.internal"}, 403),
    ],
)
def test_it_answers_to_the_urls_that_it_was_given_and_to_localhost(server, headers, status):
    assert ask(server, admin(server), headers=headers).status_code == status


def test_colleagues_share_a_sweep_and_no_secret_is_written_anywhere(server, tmp_path, monkeypatch, capfd):
    home, logins = tmp_path / "home", [new_user(server, "ada"), new_user(server, "bob")]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server.url)
    monkeypatch.setenv("NO_PROXY", ELSEWHERE)
    for (name, password), betas in zip(logins, ([1, 2], [1, 2, 4]), strict=True):
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", name)
        monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", password)
        results = run_inline(
            small(hierarchy={"K": 2}, finetune=None, space={"gating.beta": betas}), home, tracked=True
        )
    parents, children = mlflow_runs(home)
    assert sorted(run.info.run_id for run in children) == sorted(
        row["mlflow_run_id"] for row in results.trials
    )
    assert [run.info.status for run in parents + children] == ["FINISHED"] * (1 + len(results.trials))
    assert parents[0].info.artifact_uri.startswith("mlflow-artifacts:")
    (table,) = (server.folder / "artifacts").rglob("trials.parquet")
    assert table.read_bytes() == (home / "sweeps" / "small" / "trials.parquet").read_bytes()
    assert stat.S_IMODE(table.stat().st_mode) == 0o600
    assert not (home / "mlflow.db").exists()
    deletion = ask(server, logins[1], "/api/2.0/mlflow/runs/delete", run_id=parents[0].info.run_id)
    assert deletion.status_code == 403

    written = {
        path: path.read_bytes() for top in (home, server.folder) for path in top.rglob("*") if path.is_file()
    }
    written["runs"] = repr([run.to_dictionary() for run in parents + children]).encode()
    written["output"] = "".join(capfd.readouterr()).encode()
    written["arguments"] = repr([process.cmdline() for process in processes(server)]).encode()
    assert b"POST /api/2.0/mlflow/runs/log-batch" in written[server.log]
    hidden = [server.settings["PGPASSWORD"][:24], server.settings["MLFLOW_FLASK_SERVER_SECRET_KEY"]]
    for login in [*logins, admin(server)]:
        hidden += [login[1], base64.b64encode(":".join(login).encode()).decode()]
    assert [place for place, content in written.items() if any(s.encode() in content for s in hidden)] == []
    assert server.calls <= {"local"}


def test_users_and_experiments_outlive_a_crash_in_the_database(server):
    login = new_user(server, "eve")
    ask(server, login, "/api/2.0/mlflow/experiments/create", name="kept").raise_for_status()
    server.stop()
    with pytest.raises(requests.ConnectionError):
        ask(server, login)
    server.start()
    assert "kept" in [experiment["name"] for experiment in ask(server, login).json()["experiments"]]
    assert ask(server, None).status_code == 401
    assert list(server.folder.rglob("*.db")) == []


def test_by_default_it_is_open_on_loopback_and_a_client_needs_no_key_to_its_bucket(database, s3, tmp_path):
    import boto3
    from mlflow import MlflowClient

    store = boto3.client(
        "s3",
        endpoint_url=s3["AWS_ENDPOINT_URL"],
        region_name=s3["AWS_REGION"],
        aws_access_key_id=s3["AWS_ACCESS_KEY_ID"],
        aws_secret_access_key=s3["AWS_SECRET_ACCESS_KEY"],
    )
    store.create_bucket(Bucket="team-server")
    (tmp_path / "report.html").write_text("findings")
    settings = s3 | {"MLFLOW_ARTIFACTS_DESTINATION": "s3://team-server/mlflow"}
    with team_server(tmp_path / "server", database, **settings) as server:
        assert addresses(server) == {"127.0.0.1"}
        client = MlflowClient(server.url)
        run = client.create_run(client.create_experiment("on-s3")).info.run_id
        client.log_artifact(run, tmp_path / "report.html")
        (tmp_path / "back").mkdir()
        assert (
            Path(client.download_artifacts(run, "report.html", tmp_path / "back")).read_text() == "findings"
        )
        (stored,) = store.list_objects_v2(Bucket="team-server")["Contents"]
        assert stored["Key"].endswith(f"/{run}/artifacts/report.html")

        started = processes(server)
        server.process.terminate()
        assert server.process.wait(60) == 0
        # Python's resource tracker ends just after the process that it serves.
        assert eventually(lambda: not any(map(is_alive, started)), 10)
        assert server.calls == {"local"}
        assert s3["AWS_SECRET_ACCESS_KEY"] not in server.log.read_text()
