"""A consistent copy of a SQLite server's data, taken while it runs. The copy is a data folder."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from adesn.service.base.errors import Damaged, StartupError, Unavailable
from adesn.service.base.settings import Settings
from adesn.service.datasets.store import dataset_file
from adesn.service.storage.database import SQLITE_FILE, Database
from adesn.service.storage.files import Files, sync_folder, write_whole


def back_up(settings: Settings, target: Path) -> list[str]:
    """Copy the records and their files. Return the names of files that the store has lost."""
    database = Database(settings)
    if not database.is_sqlite:
        raise StartupError("This command is for SQLite. Back PostgreSQL up with pg_dump.")
    source = Path(database.url.database or "")
    if not source.is_file():
        raise StartupError(f"There is no database at {source}. Check --data-dir.")
    try:
        target.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(target.iterdir()):
            raise StartupError(f"{target} is not empty. Name a new folder.")
        return _copy(source, Files(settings), target)
    except (OSError, sqlite3.Error, Unavailable) as error:
        raise StartupError(f"The backup in {target} is incomplete: {error}") from None


def _copy(source: Path, files: Files, target: Path) -> list[str]:
    partial = target / f"{SQLITE_FILE}.partial"
    missing: set[str] = set()
    while True:
        missed_before = missing
        missing = {name for name in _snapshot(source, partial) if not _fetch(files, name, target)}
        # A file deleted since the snapshot is not in the next one. A lost file is.
        if missing <= missed_before:
            break
    with partial.open("rb+") as file:
        os.fsync(file.fileno())
    # Last, so that an interrupted backup cannot be taken for a whole one.
    partial.replace(target / SQLITE_FILE)
    sync_folder(target)
    return sorted(missing)


def _snapshot(source: Path, copy: Path) -> list[str]:
    """Copy one moment of the database, and return the files that its records name."""
    copy.unlink(missing_ok=True)
    with closing(sqlite3.connect(source)) as live:
        live.execute("VACUUM INTO ?", (str(copy),))
    with closing(sqlite3.connect(copy)) as records:
        models = [file for (file,) in records.execute("SELECT file FROM versions")]
        return models + [dataset_file(id) for (id,) in records.execute("SELECT id FROM datasets")]


def _fetch(files: Files, name: str, target: Path) -> bool:
    try:
        if not (target / name).exists():
            write_whole(target / name, files.read(name))
    except Damaged:
        return False
    return True
