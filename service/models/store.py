"""Models' records, and their versions' files."""

import hashlib
import io
import math
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Literal, NamedTuple, Protocol

import sqlalchemy as sa
from cachetools import LRUCache, cached

from adesn.core import FormatError, Model, Spec, StreamOptions
from adesn.service.base.errors import Conflict, Damaged, NotFound, Unavailable, quoted
from adesn.service.base.limits import Limits
from adesn.service.base.schemas import Page, Paging
from adesn.service.jobs.store import disown, unfinished_for_model
from adesn.service.models.schemas import ModelInfo, Source, Version
from adesn.service.models.tables import models, versions
from adesn.service.storage.database import Database
from adesn.service.storage.files import Files
from adesn.service.storage.tables import new_id

# Steps that differ by less than this share are one step, measured twice.
STEP_TOLERANCE = 0.05


class ModelFile(NamedTuple):
    name: str
    sha256: str


class Dependants(Protocol):
    """The sessions that run on models."""

    def count(self, connection: sa.Connection, name: str, version: int | None) -> tuple[int, str]:
        """How many use a version, or any version, and the id of one."""

    def delete(self, connection: sa.Connection, name: str) -> None: ...

    def unpinned_versions(self, connection: sa.Connection, name: str) -> list[int]: ...

    def move(self, connection: sa.Connection, name: str, version: int) -> int:
        """Move those that are not pinned to a version, and say how many there were."""

    def settle(self, models: "Models", name: str) -> None:
        """Do the work that moving has put off. Nothing is lost if this is cut short."""

    def release(self, connection: sa.Connection, models: "Models", name: str, version: int) -> None:
        """Do the part of that work which needs a version."""


class Models:
    def __init__(
        self, database: Database, files: Files, dependants: Dependants, limits: Limits
    ) -> None:
        self._database = database
        self._files = files
        self._dependants = dependants
        # Files never change and their names are never used again, so this cannot go stale.
        most = limits.cached_model_bytes
        cache = LRUCache[object, Model](most, lambda model: min(model.nbytes, most))
        self.load = cached(cache, condition=threading.Condition())(self._load)

    def create(self, name: str, spec: Spec) -> ModelInfo:
        settings = spec.model_dump(mode="json", include=set(Spec.model_fields))
        record = {"name": name, "created_at": time.time(), "spec": settings, "last_version": 0}
        try:
            with self._database.write() as connection:
                connection.execute(models.insert().values(record))
                return find_model(connection, name)
        except sa.exc.IntegrityError:
            why = f"A model named {quoted(name)} exists. Choose another name, or delete it first."
            raise Conflict(why) from None

    def get(self, name: str) -> ModelInfo:
        with self._database.read() as connection:
            return find_model(connection, name)

    @contextmanager
    def holding(self, model: ModelInfo) -> Iterator[sa.Connection]:
        """A transaction in which a model's name still stands for that very model."""
        with self._database.write() as connection:
            if find_model(connection, model.name, lock="share").created_at != model.created_at:
                raise Conflict(f"The model {quoted(model.name)} has just been replaced. Try again.")
            yield connection

    def page(self, paging: Paging) -> Page[ModelInfo]:
        with self._database.read() as connection:
            return paging.page(connection, models.select().order_by(models.c.name), _model)

    def delete(self, name: str, force: bool) -> None:
        with self._database.write() as connection:
            find_model(connection, name, lock="update")
            if not force:
                advice = "Pass force=true to delete its sessions and cancel its jobs."
                self._refuse_if_used(connection, name, None, advice)
                if job := unfinished_for_model(connection, name):
                    raise Conflict(f"Job {job} is using it. {advice}")
            disown(connection, name)
            self._dependants.delete(connection, name)
            removal = versions.delete().where(versions.c.model == name)
            files = connection.scalars(removal.returning(versions.c.file)).all()
            connection.execute(models.delete().where(models.c.name == name))
        self._files.delete(*files)

    @contextmanager
    def adding_version(
        self, name: str, model: Model, datasets: Sequence[Source]
    ) -> Iterator[tuple[sa.Connection, int]]:
        """Store a version and make it current, in one transaction with whatever the block does."""
        buffer = io.BytesIO()
        model.save(buffer)
        file, content = f"models/{new_id('model')}.joblib", buffer.getvalue()
        with self._files.storing(file, content, self._database) as connection:
            _refuse_other_settings(find_model(connection, name, lock="update"), model.spec)
            following = models.c.last_version + 1
            change = models.update().where(models.c.name == name)
            change = change.values(last_version=following, version=following)
            number = connection.execute(change.returning(models.c.version)).scalar_one()
            record = {
                "model": name,
                "version": number,
                "created_at": time.time(),
                "file": file,
                "sha256": hashlib.sha256(content).hexdigest(),
                "datasets": [each.id for each in datasets],
                "trained_on": [each.model_dump() for each in datasets],
                "report": model.report.model_dump(mode="json"),
            }
            connection.execute(versions.insert().values(record))
            yield connection, number

    def version(self, name: str, number: int) -> Version:
        with self._database.read() as connection:
            return _version(find_version(connection, name, number))

    def versions(self, name: str, paging: Paging) -> Page[Version]:
        query = versions.select().where(versions.c.model == name).order_by(versions.c.version)
        with self._database.read() as connection:
            find_model(connection, name)
            return paging.page(connection, query, _version)

    def file(self, name: str, number: int | None) -> tuple[int, ModelFile]:
        """A version's number and file; the current version's if `number` is None."""
        with self._database.read() as connection:
            row = find_version(connection, name, number)
        return row["version"], file_of(row)

    def promote(self, name: str, number: int, force: bool) -> int:
        """Make a version current and move sessions to it, all or nothing. Returns how many."""
        try:
            self.load(self.file(name, number)[1])
        except Damaged:
            self.file(name, number)  # Raises if the file went because the version did.
            raise
        with self._database.write() as connection:
            find_model(connection, name, lock="update")
            version = find_version(connection, name, number)
            for other in () if force else self._dependants.unpinned_versions(connection, name):
                _refuse_other_step(version, find_version(connection, name, other))
            connection.execute(models.update().where(models.c.name == name).values(version=number))
            moved = self._dependants.move(connection, name, number)
        with suppress(Unavailable):
            self._dependants.settle(self, name)
        return moved

    def delete_version(self, name: str, number: int) -> None:
        with self._database.write() as connection:
            current = find_model(connection, name, lock="update").version
            file = find_version(connection, name, number)["file"]
            advice = "Delete them, or promote another version, first."
            self._refuse_if_used(connection, name, number, advice)
            self._dependants.release(connection, self, name, number)
            own = versions.c.model == name
            connection.execute(versions.delete().where(own, versions.c.version == number))
            if number == current:
                if connection.execute(versions.select().where(own).limit(1)).first():
                    raise Conflict("It is the current version. Promote another one first.")
                connection.execute(
                    models.update().where(models.c.name == name).values(version=None)
                )
        self._files.delete(file)

    def content(self, file: ModelFile) -> bytes:
        content = self._files.read(file.name)
        if hashlib.sha256(content).hexdigest() != file.sha256:
            raise Damaged(
                f"The model file {file.name} is damaged: it does not match its checksum. "
                "Restore it from a backup, or train the model again."
            )
        return content

    def _refuse_if_used(
        self, connection: sa.Connection, name: str, version: int | None, advice: str
    ) -> None:
        count, example = self._dependants.count(connection, name, version)
        if count:
            raise Conflict(
                f"It is in use by {count} session(s), such as {quoted(example)}. {advice}"
            )

    def _load(self, file: ModelFile) -> Model:
        try:
            return Model.load(io.BytesIO(self.content(file)))
        except FormatError as error:
            raise Damaged(f"The model file {file.name} cannot be opened. {error}") from error


def find_model(
    connection: sa.Connection, name: str, lock: Literal["share", "update"] | None = None
) -> ModelInfo:
    query = models.select().where(models.c.name == name)
    query = query.with_for_update(read=lock == "share") if lock else query
    row = connection.execute(query).mappings().first()
    if row is None:
        raise NotFound(f"There is no model {quoted(name)}. GET /v1/models lists them.")
    return _model(row)


def find_version(connection: sa.Connection, name: str, number: int | None) -> sa.RowMapping:
    current = find_model(connection, name).version
    if number is None and current is None:
        raise Conflict(
            f"The model {quoted(name)} is not trained yet. "
            f"POST /v1/models/{name}/train, and wait for its job."
        )
    query = versions.select().where(
        versions.c.model == name, versions.c.version == (number or current)
    )
    row = connection.execute(query).mappings().first()
    if row is None:
        raise NotFound(f"The model {quoted(name)} has no version {number}.")
    return row


def file_of(version: sa.RowMapping) -> ModelFile:
    return ModelFile(version["file"], version["sha256"])


def _refuse_other_step(new: sa.RowMapping, old: sa.RowMapping) -> None:
    steps = [each["report"]["step_seconds"] or 0 for each in (new, old)]
    if not math.isclose(*steps, rel_tol=STEP_TOLERANCE):
        ours, theirs = (f"a row every {step:g} s" if step else "no times" for step in steps)
        raise Conflict(
            f"Version {new['version']} has another step: it was trained on {ours}, and sessions "
            f"use version {old['version']}, with {theirs}. Pass force=true if their rows will "
            "come at the new step."
        )


def _refuse_other_settings(model: ModelInfo, spec: Spec) -> None:
    """Every version must read and judge rows alike, so that a session can move between them."""
    if (model.input_names, model.targets) != (spec.input_names, spec.targets):
        raise Conflict(f"The model {quoted(model.name)} has other inputs or targets.")
    for setting in ("timezone", *StreamOptions.model_fields):
        if (ours := getattr(model, setting)) != (theirs := getattr(spec, setting)):
            raise Conflict(
                f"The model {quoted(model.name)} has the {setting} {ours!r}, and this version has "
                f"{theirs!r}. Import it under another name."
            )


def _model(row: sa.RowMapping) -> ModelInfo:
    return ModelInfo.model_validate(
        {**row["spec"], **{key: row[key] for key in ("name", "version", "created_at")}}
    )


def _version(row: sa.RowMapping) -> Version:
    about = {key: row[key] for key in ("model", "version", "datasets", "trained_on", "created_at")}
    return Version.model_validate({**row["report"], **about})
