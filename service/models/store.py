"""Models' records, and their versions' files."""

import functools
import hashlib
import io
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Protocol

import sqlalchemy as sa

from adesn.core import FormatError, Model, Spec
from adesn.service.base.errors import Conflict, Damaged, NotFound, quoted
from adesn.service.base.schemas import Page, Paging
from adesn.service.jobs.store import cancel_for_model, unfinished_for_model
from adesn.service.models.schemas import ModelInfo, Version
from adesn.service.models.tables import models, versions
from adesn.service.storage.database import Database
from adesn.service.storage.files import Files
from adesn.service.storage.tables import new_id

CACHED_MODELS = 256


class ModelFile(NamedTuple):
    name: str
    sha256: str


class Dependants(Protocol):
    """The sessions that run on models."""

    def count(self, connection: sa.Connection, name: str, version: int | None) -> tuple[int, str]:
        """How many use a version, or any version, and the id of one."""

    def delete(self, connection: sa.Connection, name: str) -> None: ...

    def move(self, models: "Models", name: str, version: int, model: Model) -> int:
        """Move those that are not pinned to a version, and say how many there were."""


class Models:
    def __init__(self, database: Database, files: Files, dependants: Dependants) -> None:
        self._database = database
        self._files = files
        self._dependants = dependants
        # Files never change and their names are never used again, so this cannot go stale.
        self.load = functools.lru_cache(CACHED_MODELS)(self._load)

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

    def page(self, paging: Paging) -> Page[ModelInfo]:
        with self._database.read() as connection:
            return paging.page(connection, models.select().order_by(models.c.name), _model)

    def delete(self, name: str, force: bool) -> None:
        with self._database.write() as connection:
            find_model(connection, name, lock=True)
            if not force:
                advice = "Pass force=true to delete its sessions and cancel its jobs."
                self._refuse_if_used(connection, name, None, advice)
                if job := unfinished_for_model(connection, name):
                    raise Conflict(f"Job {job} is using it. {advice}")
            cancel_for_model(connection, name)
            self._dependants.delete(connection, name)
            removal = versions.delete().where(versions.c.model == name)
            files = connection.scalars(removal.returning(versions.c.file)).all()
            connection.execute(models.delete().where(models.c.name == name))
        self._files.delete(*files)

    @contextmanager
    def adding_version(
        self, name: str, model: Model, datasets: Sequence[str]
    ) -> Iterator[tuple[sa.Connection, int]]:
        """Store a version and make it current, in one transaction with whatever the block does."""
        buffer = io.BytesIO()
        model.save(buffer)
        file, content = f"models/{new_id('model')}.joblib", buffer.getvalue()
        with self._files.storing(file, content, self._database) as connection:
            if _shape(find_model(connection, name, lock=True)) != _shape(model.spec):
                raise Conflict(f"The model {quoted(name)} has other inputs or targets.")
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
                "datasets": list(datasets),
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
        return row["version"], ModelFile(row["file"], row["sha256"])

    def promote(self, name: str, number: int) -> int:
        """Make a version current. Returns how many sessions moved to it."""
        model = self.load(self.file(name, number)[1])
        with self._database.write() as connection:
            find_model(connection, name, lock=True)
            find_version(connection, name, number)
            connection.execute(models.update().where(models.c.name == name).values(version=number))
        return self._dependants.move(self, name, number, model)

    def delete_version(self, name: str, number: int) -> None:
        with self._database.write() as connection:
            current = find_model(connection, name, lock=True).version
            file = find_version(connection, name, number)["file"]
            advice = "Delete them, or promote another version, first."
            self._refuse_if_used(connection, name, number, advice)
            own = versions.c.model == name
            connection.execute(versions.delete().where(own, versions.c.version == number))
            if number == current:
                newest = connection.scalar(sa.select(sa.func.max(versions.c.version)).where(own))
                change = models.update().where(models.c.name == name)
                connection.execute(change.values(version=newest))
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


def find_model(connection: sa.Connection, name: str, lock: bool = False) -> ModelInfo:
    query = models.select().where(models.c.name == name)
    row = connection.execute(query.with_for_update() if lock else query).mappings().first()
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


def _shape(spec: Spec) -> tuple[Sequence[str], ...]:
    """What every version of a model must share, so that a session can move between them."""
    return spec.input_names, spec.targets


def _model(row: sa.RowMapping) -> ModelInfo:
    return ModelInfo.model_validate(
        {**row["spec"], **{key: row[key] for key in ("name", "version", "created_at")}}
    )


def _version(row: sa.RowMapping) -> Version:
    about = {key: row[key] for key in ("model", "version", "datasets", "created_at")}
    return Version.model_validate({**row["report"], **about})
