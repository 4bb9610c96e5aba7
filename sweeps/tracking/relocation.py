"""Points the MLflow database of a moved or copied home at the home's new place.

MLflow stores absolute URIs and has no call that changes them, so this updates its SQLite tables.
"""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from urllib.request import url2pathname

from sweeps.dotted import fingerprint

DATABASE_FILE, ARTIFACTS = "mlflow.db", "mlartifacts"
HOME = "hdsweep.home"
"""The tag that names a run's home, by the fingerprint of its path."""
LOCATION = re.compile(rf"file://(?P<home>.*)/{ARTIFACTS}/(?P<name>[^/]+)")
URI_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def relocate(home: Path) -> None:
    """Update the database in this folder, in one transaction. Nothing at the old place is changed."""
    with closing(sqlite3.connect(home / DATABASE_FILE, timeout=30)) as database, database:
        for experiment, location, old_home in list(_moved(database, home)):
            uris = {"old": location, "new": f"{(home / ARTIFACTS).as_uri()}/{location.rpartition('/')[2]}"}
            for table, column in URI_COLUMNS:
                database.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE instr({column} || '/', :old || '/') = 1",
                    uris,
                )
            database.execute(
                "UPDATE tags SET value = ? WHERE key = ? AND value = ? "
                "AND run_uuid IN (SELECT run_uuid FROM runs WHERE experiment_id = ?)",
                (fingerprint(home.as_posix()), HOME, fingerprint(old_home.as_posix()), experiment),
            )


def _moved(database: sqlite3.Connection, home: Path) -> Iterator[tuple[int, str, Path]]:
    """Yield the id, artifact location and old home of each experiment that came here with the home."""
    for experiment, location in database.execute("SELECT experiment_id, artifact_location FROM experiments"):
        if not (found := LOCATION.fullmatch(location or "")):
            continue
        old, name = Path(url2pathname(found["home"])), found["name"]
        if old == home:
            continue
        if (home / ARTIFACTS / name).is_dir() or ((home / "sweeps" / name).is_dir() and not _is_guest(old)):
            yield experiment, location, old


def _is_guest(other: Path) -> bool:
    """True for a home that has no database, and so logs to this one. It is no earlier place of this home."""
    return (other / "sweeps").is_dir() and not (other / DATABASE_FILE).exists()
