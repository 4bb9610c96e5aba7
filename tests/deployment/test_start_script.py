"""What `mlflow/start` refuses. It is given no Python, so not even a broken check can open a port."""

import subprocess

import pytest

from tests.servers import ROOT, program

START = ROOT / "mlflow" / "start"
ADMIN, KEY, URLS = "MLFLOW_AUTH_ADMIN_PASSWORD", "MLFLOW_FLASK_SERVER_SECRET_KEY", "HDSWEEP_SERVER_URLS"
ARTIFACTS = "MLFLOW_ARTIFACTS_DESTINATION"
STRONG = {ADMIN: "7f3a*[9c$(1e5b) d2486", KEY: "c41d8e07b95f2a36" * 2}
ACCEPTED = "packages are missing"
"""The last check, which the missing Python fails."""


def refusal(*arguments, through=(), **settings):
    environment = {"PATH": "/usr/bin:/bin", "PYTHON": "/nonexistent", "PGDATABASE": "db", ARTIFACTS: "s3://b"}
    done = subprocess.run(
        [*through, START, *arguments], env=environment | settings, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (2, "")
    return done.stderr


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "10.1.2.3", "127.0.0.2", "127.0.0.1.internal"])
def test_beyond_loopback_it_needs_a_password_a_key_and_its_urls(host):
    assert f"needs {ADMIN}" in refusal(MLFLOW_HOST=host)
    assert f"needs {KEY}" in refusal(MLFLOW_HOST=host, **{ADMIN: STRONG[ADMIN]})
    assert f"set {URLS}" in refusal(MLFLOW_HOST=host, **STRONG)
    assert ACCEPTED in refusal(MLFLOW_HOST=host, **STRONG, **{URLS: "http://10.1.2.3:5000"})


@pytest.mark.parametrize("host", ["", "127.0.0.1", "localhost", "::1"])
def test_on_loopback_it_needs_them_behind_a_proxy_or_once_a_password_is_named(host):
    assert ACCEPTED in refusal(MLFLOW_HOST=host)
    assert f"needs {ADMIN}" in refusal(MLFLOW_HOST=host, **{URLS: "https://tracking.internal"})
    assert f"needs {ADMIN}" in refusal(MLFLOW_HOST=host, **{ADMIN: ""})
    assert ACCEPTED in refusal(MLFLOW_HOST=host, **STRONG)


@pytest.mark.parametrize("name", [ADMIN, KEY])
@pytest.mark.parametrize("weak", ["password1234", "x9$kq2", "ab" * 20, "Change-Me-0f7b2c9d4e6a8135-please"])
def test_a_weak_secret_is_refused_and_not_shown(name, weak):
    message = refusal(**STRONG | {name: weak})
    assert name in message
    assert weak not in message


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PGDATABASE", ""),
        (ARTIFACTS, ""),
        (ARTIFACTS, "relative/folder"),
        (ARTIFACTS, "s3://key:hunter2@bucket"),
        (URLS, "tracking.internal:5000"),
        (URLS, "https://ada:hunter2@tracking.internal"),
        (URLS, "https://tracking.internal,https://*"),
    ],
)
def test_a_bad_setting_is_named_and_not_shown(name, value):
    message = refusal(**STRONG, **{name: value})
    assert name in message
    assert "hunter2" not in message


def test_a_trace_of_the_script_shows_no_secret():
    assert STRONG[KEY] not in refusal(through=["bash", "-x"], **STRONG)


def test_a_settings_file_is_private_literal_and_second_to_the_environment(tmp_path):
    file = tmp_path / "settings"
    file.write_text(
        f"# a comment\r\n\r\nMLFLOW_HOST=0.0.0.0\r\n{ADMIN}={STRONG[ADMIN]}\r\n{KEY}={STRONG[KEY]}"
    )
    file.chmod(0o640)
    assert "chmod 600" in refusal(file)
    file.chmod(0o600)
    assert f"set {URLS}" in refusal(file)
    assert ACCEPTED in refusal(file, MLFLOW_HOST="localhost")
    for line in ("hunter2", "PGPASSWORD='hunter2'"):
        file.write_text(f"\n{line}\n")
        assert "line 2" in refusal(file)
        assert "hunter2" not in refusal(file)
    assert "cannot read" in refusal(tmp_path / "absent")


def test_the_example_settings_hold_no_password_that_works(tmp_path):
    file = tmp_path / ".env"
    file.touch(0o600)
    file.write_text((ROOT / "mlflow" / ".env.example").read_text())
    assert f"needs {ADMIN}" in refusal(file)
    assert ACCEPTED in refusal(file, **STRONG)


def test_the_folder_cannot_shadow_the_mlflow_package():
    assert list((ROOT / "mlflow").rglob("*.py")) == []


def test_the_shell_scripts_pass_shellcheck():
    done = subprocess.run(
        [program("shellcheck"), START, ROOT / ".ci" / "run"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
