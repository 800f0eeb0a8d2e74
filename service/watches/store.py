"""Watches' records. Nothing here needs their series in memory."""

import secrets
import time
from collections.abc import Sequence
from typing import Literal

import sqlalchemy as sa

from adesn.service.base.errors import (
    Conflict,
    Invalid,
    NotFound,
    ServiceError,
    StartupError,
    quoted,
)
from adesn.service.base.settings import Settings
from adesn.service.jobs.store import withdraw
from adesn.service.storage.database import Database
from adesn.service.watches.spec import WatchSpec
from adesn.service.watches.tables import pushes, trainings, watches

Activity = Literal["backfill", "training", "polling", "pushing"]

_LOCK = int.from_bytes(b"watches")


class Watches:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings
        self._configured: Sequence[WatchSpec] | None = None

    def records(self) -> list[sa.RowMapping]:
        with self._database.read() as connection:
            return list(connection.execute(watches.select().order_by(watches.c.name)).mappings())

    def create(self, spec: WatchSpec) -> None:
        with self._database.write() as connection:
            if self._locked(connection, spec.name) is not None:
                raise Conflict(f"A watch {quoted(spec.name)} exists. PUT changes it.")
            self._put(connection, spec, configured=False)

    def replace(self, spec: WatchSpec) -> None:
        if any(spec.name == each.name for each in self._configured or ()):
            raise Conflict("This watch comes from the config file. Change it there and reload.")
        with self._database.write() as connection:
            self._put(connection, spec, configured=False)

    def delete(self, name: str) -> None:
        """A watch from the config file starts afresh."""
        with self._database.write() as connection:
            if self._locked(connection, name) is None:
                raise missing(name)
            _remove(connection, watches.c.name == name)
            for spec in self._configured or ():
                if spec.name == name:
                    self._put(connection, spec, configured=True)

    def configure(self, specs: Sequence[WatchSpec] | None) -> None:
        """Make the config file's watches so. Without a `watches` setting nothing is touched."""
        if specs is None:
            self._configured = None
            return
        names = [spec.name for spec in specs]
        if len(set(names)) < len(names):
            raise StartupError("Bad settings. watches: two have the same name.")
        with self._database.write() as connection:
            self._locked(connection, "")
            removed = watches.c.configured & watches.c.name.not_in(names)
            _remove(connection, removed)
            for spec in specs:
                try:
                    self._put(connection, spec, configured=True)
                except ServiceError as error:
                    raise StartupError(f"Bad settings. Watch {spec.name}: {error}") from None
        self._configured = specs

    def claim_poll(self, key: int, step: int) -> bool:
        """Of several replicas, one gets to poll each step."""
        change = watches.update().where(watches.c.key == key, watches.c.polled_step < step)
        with self._database.write() as connection:
            return bool(connection.execute(change.values(polled_step=step)).rowcount)

    def claim_push(self, now: float, interval: float) -> bool:
        due = sa.func.abs(pushes.c.pushed_at - now) >= interval
        with self._database.read() as connection:
            if not connection.scalar(sa.select(due)):
                return False
        with self._database.write() as connection:
            return bool(
                connection.execute(pushes.update().where(due).values(pushed_at=now)).rowcount
            )

    def report(self, key: int, activity: Activity, problem: str | None) -> None:
        with self._database.write() as connection:
            report(connection, key, activity, problem)

    def _locked(self, connection: sa.Connection, name: str) -> sa.RowMapping | None:
        if not self._database.is_sqlite:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_LOCK)))
        return connection.execute(watches.select().where(watches.c.name == name)).mappings().first()

    def _put(self, connection: sa.Connection, spec: WatchSpec, configured: bool) -> None:
        if spec.query is not None and self._settings.prometheus_url is None:
            raise Invalid("query: there is no Prometheus to ask. Set `prometheus_url` first.")
        record = self._locked(connection, spec.name)
        given = {"spec": spec.model_dump(mode="json"), "configured": configured}
        own = watches.c.name == spec.name
        if record is not None and spec.same_rows(WatchSpec.model_validate(record["spec"])):
            revision = record["revision"] + (record["spec"] != given["spec"])
            connection.execute(watches.update().where(own).values(revision=revision, **given))
            return
        _remove(connection, own)
        most = self._settings.limits.watches
        if connection.execute(sa.select(sa.func.count()).select_from(watches)).scalar_one() >= most:
            raise Conflict(f"The server is at its limit of {most} watches. Delete some.")
        fresh = {"revision": 1, "seq": 0, "polled_step": 0, "problems": {}}
        identity = {"key": secrets.randbits(63), "name": spec.name, "created_at": time.time()}
        connection.execute(watches.insert().values(**identity, **given, **fresh))


def _remove(connection: sa.Connection, which: sa.ColumnElement[bool]) -> None:
    ordered = list(connection.scalars(sa.select(trainings.c.job).join(watches).where(which)))
    connection.execute(watches.delete().where(which))
    withdraw(connection, ordered)


def report(connection: sa.Connection, key: int, activity: Activity, problem: str | None) -> None:
    """Record what is wrong with one of a watch's activities, or that nothing is."""
    own = watches.c.key == key
    problems = connection.scalar(sa.select(watches.c.problems).where(own).with_for_update())
    if problems is not None and problems.get(activity) != problem:
        problems = {name: text for name, text in {**problems, activity: problem}.items() if text}
        connection.execute(watches.update().where(own).values(problems=problems))


def missing(name: str) -> NotFound:
    return NotFound(f"There is no watch {quoted(name)}. POST /v1/watches makes one.")
