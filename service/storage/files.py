"""The file store: a folder or any fsspec URL. A file is there whole or not at all."""

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import fsspec
import sqlalchemy as sa
import structlog
from fsspec.implementations.local import LocalFileSystem

from adesn.service.base.errors import Damaged, ServiceError, StartupError, Unavailable
from adesn.service.base.settings import Settings
from adesn.service.storage.database import Database

log = structlog.get_logger(__name__)

# A remote store is slow to fail, and steps share a transaction. So once it has failed it is not
# asked again for this long, and a session whose model is out of reach holds up no other.
AWAY_SECONDS = 1
# A file that has had no record for this long never will.
STRAY_SECONDS = 3600
_S3_OPTIONS = {"config_kwargs": {"retries": {"mode": "standard", "total_max_attempts": 3}}}


class Files:
    def __init__(self, settings: Settings) -> None:
        self._away_until = 0.0
        try:
            if settings.files_url is None:
                self._store, self._root = LocalFileSystem(), str(settings.data_dir.resolve())
            else:
                url = settings.files_url.get_secret_value()
                options = _S3_OPTIONS if url.startswith("s3://") else {}
                # Another replica's writes would not show in cached listings.
                self._store, self._root = fsspec.url_to_fs(url, use_listings_cache=False, **options)
        except (ImportError, ValueError) as error:
            hint = "For s3://, install ADESN with its `s3` extra."
            raise StartupError(f"Cannot use ADESN_FILES_URL: {error}. {hint}") from None

    def write(self, name: str, content: bytes | memoryview) -> None:
        with self._reaching(name):
            if isinstance(self._store, LocalFileSystem):
                write_whole(Path(self._root, name), content)
            else:
                self._store.pipe_file(f"{self._root}/{name}", bytes(content))

    @contextmanager
    def storing(
        self, name: str, content: bytes | memoryview, database: Database
    ) -> Iterator[sa.Connection]:
        """Write a new file, then open the transaction that stores its record."""
        began = time.time()
        self.write(name, content)
        committing = False
        try:
            with database.write() as connection:
                yield connection
                if time.time() - began > STRAY_SECONDS / 2:
                    raise Unavailable("Storing the file took too long. Try again.")
                committing = True
        except Exception:
            # A commit that reports failure may have happened all the same, so then the file stays.
            if not committing:
                self.delete(name)
            raise

    def read(self, name: str) -> bytes:
        with self._reaching(name, must_exist=True):
            return bytes(self._store.cat_file(f"{self._root}/{name}"))

    @contextmanager
    def open(self, name: str) -> Iterator[BinaryIO]:
        path = f"{self._root}/{name}"
        with self._reaching(name, must_exist=True), self._store.open(path, "rb") as file:
            yield file

    def names(self, folder: str) -> list[str]:
        with self._reaching(folder), suppress(FileNotFoundError):
            paths = self._store.ls(f"{self._root}/{folder}", detail=False)
            return [f"{folder}/{path.rpartition('/')[2]}" for path in paths]
        return []

    def age(self, name: str) -> float:
        """In seconds; 0 for a file that has gone."""
        with self._reaching(name), suppress(FileNotFoundError):
            return time.time() - float(self._store.modified(f"{self._root}/{name}").timestamp())
        return 0.0

    def delete(self, *names: str) -> None:
        """Remove files whose records are gone. One left behind is swept later."""
        for name in names:
            with suppress(Unavailable), self._reaching(name), suppress(FileNotFoundError):
                self._store.rm_file(f"{self._root}/{name}")

    @contextmanager
    def _reaching(self, name: str, must_exist: bool = False) -> Iterator[None]:
        if time.monotonic() < self._away_until:
            raise Unavailable("The file store is unavailable. Try again shortly.")
        try:
            yield
        except (ServiceError, MemoryError):
            raise
        except Exception as error:  # Each fsspec backend has exceptions of its own.
            if must_exist and isinstance(error, FileNotFoundError):
                raise Damaged(
                    f"The file {name} is missing. Restore it from a backup, or check that every "
                    "server and worker has the same ADESN_FILES_URL."
                ) from error
            log.warning("file store unavailable", file=name, cause=str(error))
            if not isinstance(self._store, LocalFileSystem):
                self._away_until = time.monotonic() + AWAY_SECONDS
            why = getattr(error, "strerror", None) or type(error).__name__
            raise Unavailable(
                f"The file store is unavailable ({why}). Try again shortly."
            ) from error


def write_whole(path: Path, content: bytes | memoryview, mode: int = 0o666) -> None:
    """Write a local file that neither a crash nor a power cut can leave half done."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    """Put a folder's entries on disk."""
    if os.name == "posix":
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
