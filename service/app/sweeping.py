"""Removing what killed processes leave: files with no record, and uploads' temporary folders."""

import re

import sqlalchemy as sa
import structlog

from adesn.service.datasets.store import dataset_file
from adesn.service.datasets.tables import datasets
from adesn.service.models.tables import versions
from adesn.service.storage.database import Database
from adesn.service.storage.files import STRAY_SECONDS, Files
from adesn.service.storage.tables import installation
from adesn.service.web.uploads import sweep_uploads

log = structlog.get_logger(__name__)

_OURS = re.compile(r"(models/model_\w+\.joblib|datasets/ds_\w+\.parquet)(\.\w+\.partial)?")


def sweep(database: Database, files: Files) -> None:
    sweep_uploads()
    found = {name for folder in ("models", "datasets") for name in files.names(folder)}
    with database.read() as connection:
        own = f"owners/{connection.scalar(sa.select(installation.c.id))}"
        recorded = {
            *connection.scalars(sa.select(versions.c.file)),
            *map(dataset_file, connection.scalars(sa.select(datasets.c.id))),
        }
    strays = set(filter(_OURS.fullmatch, found - recorded))
    partial = {name for name in strays if name.endswith(".partial")}
    if not _sole_owner(files, own, foreign=bool(strays - partial) and not found & recorded):
        strays = partial
    if old := [name for name in strays if files.age(name) > STRAY_SECONDS]:
        files.delete(*old)
        log.info("removed files that have no record", files=len(old))


def _sole_owner(files: Files, own: str, foreign: bool) -> bool:
    """Whether no other database has used the store, since a file may be recorded in that one.

    `foreign` says that the store has files, and that this database knows none of them.
    """
    owners = files.names("owners")
    if own not in owners:
        for name in ["owners/unknown", own] if foreign and not owners else [own]:
            files.write(name, b"")
        owners = files.names("owners")
    return owners == [own]
