"""`hdsweep data`, on a disk and on a real S3 server."""

import json

import pytest

from tests.ray_jobs.process import Command
from tests.samples import CLASSES, class_folders, tar, write_data_set, write_files, zipped

pytestmark = pytest.mark.slow

FILES = class_folders(train=5, test=2)


def data(folder, *arguments, **variables):
    command = Command(folder, "data", *arguments, **variables)
    assert command.wait() == 0, command.err
    return json.loads(command.out) if "--json" in arguments else command.out


def test_it_describes_a_folder_without_torch_or_ray_and_reads_it_once(tmp_path):
    write_files(
        tmp_path / "photos", FILES | {"train/dog/more.png": FILES["test/dog/3.png"], "notes\x1b.txt": "x"}
    )
    write_files(tmp_path, {f"{heavy}.py": "raise SystemExit(99)" for heavy in ("torch", "ray", "mlflow")})
    found = data(tmp_path, "photos", "--json")
    assert (found["classes"], found["splits"]) == (CLASSES, {"train": 21, "test": 8})
    text = data(tmp_path, "photos", "--group", r"(\w)\.png")
    for part in (
        "from 5 (ant) to 6 (dog); a wider",
        "1 across splits",
        "Groups:  11, of which 8",
        found["digest"],
    ):
        assert part in text
    assert "\x1b" not in text
    assert len(list((tmp_path / "home" / "store" / "manifests").iterdir())) == 1


def test_each_format_on_s3_is_the_data_set_that_it_is_on_a_disk(s3, forks, tmp_path, monkeypatch):
    for name, value in s3.items():
        monkeypatch.setenv(name, value)
    from pyarrow import fs

    local = write_files(tmp_path / "local", {f"my photos/{name}": content for name, content in FILES.items()})
    lines = [
        "path,label,split",
        *(f"my photos/{name},{name.split('/')[1]},{name.split('/')[0]}" for name in FILES),
    ]
    write_files(
        local,
        {"a.zip": zipped(FILES), "a.tar": tar(FILES), "a.tgz": tar(FILES, "w:gz"), "a.csv": "\n".join(lines)},
    )
    write_data_set(local / "parquet", train=5, test=2)
    bucket = fs.S3FileSystem(
        endpoint_override=s3["AWS_ENDPOINT_URL"], region="us-east-1", allow_bucket_creation=True
    )
    bucket.create_dir("data")
    fs.copy_files(str(local), "data", destination_filesystem=bucket, use_threads=False)
    uploaded = [
        info for info in bucket.get_file_info(fs.FileSelector("data", recursive=True)) if info.is_file
    ]
    assert len(uploaded) == sum(path.is_file() for path in local.rglob("*"))
    expected = data(tmp_path, "local/my photos", "--json", **forks)
    for name in ("my photos/", "a.zip", "a.tar", "a.tgz", "a.csv", "parquet"):
        assert data(tmp_path, f"s3://data/{name}", "--json", **s3, **forks) == expected
    refused = Command(tmp_path, "data", "s3://tester:not-a-secret@data/a.zip", **s3)
    assert (refused.wait(), "not-a-secret" in refused.err) == (2, False)
