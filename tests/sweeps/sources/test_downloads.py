import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from hdcnn_core.errors import InputError
from sweeps.commands.describe import describe
from sweeps.sources.downloads import DOWNLOADS, Download
from tests.samples import class_folders, write_data_set, write_files, zipped

CONTENT = zipped(class_folders(train=2))


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Stands in for the publisher of cifar10."""
    handler = partial(
        SimpleHTTPRequestHandler, directory=write_files(tmp_path / "site", {"set.zip": CONTENT})
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        checksums = {"set.zip": hashlib.md5(CONTENT).hexdigest()}
        monkeypatch.setitem(
            DOWNLOADS, "cifar10", Download(f"http://127.0.0.1:{server.server_port}", checksums)
        )
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.chdir(tmp_path)
        yield server
        server.shutdown()


def test_a_named_data_set_is_fetched_once_with_a_progress_bar(server, tmp_path, capfd):
    first = describe("cifar10", home="home")
    assert first["splits"] == {"train": 8}
    assert "set.zip ━" in capfd.readouterr().err
    (tmp_path / "site" / "set.zip").unlink()
    assert describe("cifar10", home="home") == first


def test_a_wrong_file_is_refused_and_not_kept(server, tmp_path):
    write_files(tmp_path, {"site/set.zip": CONTENT[:-1]})
    with pytest.raises(InputError, match=r"set\.zip is not the publisher's file; try again"):
        describe("cifar10", home="home")
    assert [path.name for path in tmp_path.glob("home/downloads/cifar10/*") if path.stat().st_size] == []


def test_with_no_network_it_says_what_to_fetch_and_where_to_put_it(server, tmp_path):
    server.shutdown()
    server.server_close()
    folder = tmp_path / "home" / "downloads" / "cifar10"
    with pytest.raises(InputError, match=rf"fetch http://127.0.0.1:\d+/set\.zip into {folder}$"):
        describe("cifar10", home="home")
    write_files(folder, {"set.zip": b"<html>sign in"})
    with pytest.raises(InputError, match="delete it"):
        describe("cifar10", home="home")
    write_files(folder, {"set.zip": CONTENT})
    assert describe("cifar10", home="home")["splits"] == {"train": 8}


def test_a_folder_of_that_name_comes_first(server, tmp_path):
    write_data_set(tmp_path / "cifar10", train=3)
    assert describe("cifar10", home="home")["splits"] == {"train": 12}
