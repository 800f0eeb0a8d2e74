"""Watches' records. Nothing here needs their series in memory."""

import secrets
import time
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import sqlalchemy as sa
import structlog
from pydantic import ValidationError

from adesn.service.base.errors import (
    Conflict,
    Invalid,
    NotFound,
    ServiceError,
    StartupError,
    listed,
    quoted,
)
from adesn.service.base.settings import Settings
from adesn.service.jobs.store import withdraw
from adesn.service.metrics.selectors import Selector
from adesn.service.storage.database import Database
from adesn.service.watches.spec import ENDED_SECONDS, ROW_OPTIONS, WatchSpec
from adesn.service.watches.tables import pushes, trainings, watches

log = structlog.get_logger(__name__)

Activity = Literal["backfill", "training", "polling", "pushing", "history", "config"]

_LOCK = int.from_bytes(b"watches")
_UNTIL = " until"  # After an activity's name, for the time at which its problem is over.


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

    def replace(self, spec: WatchSpec, erase: bool) -> None:
        with self._database.write() as connection:
            self._replace(connection, spec, erase)

    def patch(self, name: str, fields: Mapping[str, Any], erase: bool) -> None:
        with self._database.write() as connection:
            if (record := self._locked(connection, name)) is None:
                raise missing(name)
            self._replace(
                connection, WatchSpec.model_validate(record["spec"]).changed(fields), erase
            )

    def _replace(self, connection: sa.Connection, spec: WatchSpec, erase: bool) -> None:
        """Unless `erase` says so, nothing is lost: not by a change, nor by a field left out."""
        if any(spec.name == each.name for each in self._configured or ()):
            raise Conflict("This watch comes from the config file. Change it there and reload.")
        record = self._locked(connection, spec.name)
        stored = None if record is None else WatchSpec.model_validate(record["spec"])
        if stored is not None and not erase:
            spec = _keeping(spec, stored, set(ROW_OPTIONS) - {"query"})
        spec = spec.changed({})  # Only now are all its fields there to be checked together.
        if stored is not None:
            if (changed := spec.other_rows(stored)) and not erase:
                raise Conflict(
                    f"Another {listed(changed)} would erase the watch's history and models. "
                    "Pass erase=true if that is meant."
                )
            if changed:
                _remove(connection, watches.c.name == spec.name)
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
        """Make the config file's watches so, but erase nothing: the file may be the wrong one.

        None, for a file that says nothing of watches, leaves them all alone.
        """
        names = [spec.name for spec in specs or ()]
        if len(set(names)) < len(names):
            raise StartupError("Bad settings. watches: two have the same name.")
        if specs is not None:
            with self._database.write() as connection:
                self._locked(connection, "")
                left_out = watches.c.configured & watches.c.name.not_in(names)
                change = watches.update().where(left_out).values(configured=False)
                for key in connection.scalars(change.returning(watches.c.key)).all():
                    why = "It is no longer in the config file. DELETE ends it, and PUT keeps it."
                    report(connection, key, "config", why)
                for spec in specs:
                    try:
                        self._configure(connection, spec)
                    except ServiceError as error:
                        raise StartupError(f"Bad settings. Watch {spec.name}: {error}") from None
        self._configured = specs

    def _configure(self, connection: sa.Connection, spec: WatchSpec) -> None:
        if (record := self._locked(connection, spec.name)) is not None:
            stored = WatchSpec.model_validate(record["spec"])
            if changed := spec.other_rows(stored):
                why = (
                    f"The config file has another {listed(changed)}, which would erase the watch's "
                    "history and models, so it runs as it did. DELETE starts it afresh."
                )
                log.warning("a watch was left as it is", watch=spec.name, cause=why)
                report(connection, record["key"], "config", why)
                return
            spec = _keeping(spec, stored, set())
        self._put(connection, spec, configured=True)

    def claim_poll(self, key: int, step: int) -> bool:
        """Of several replicas, one gets to poll each step."""
        change = watches.update().where(_if_free(key), watches.c.polled_step < step)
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
        """Does nothing while another holds the watch, so it is for what is reported repeatedly."""
        with self._database.write() as connection:
            if connection.scalar(sa.select(watches.c.key).where(_if_free(key))):
                report(connection, key, activity, problem)

    def report_lost(self, key: int, spec: WatchSpec, lost: Sequence[str]) -> None:
        with self._database.write() as connection:
            if connection.scalar(sa.select(watches.c.key).where(_if_free(key))):
                report_lost(connection, key, spec, lost)

    def _locked(self, connection: sa.Connection, name: str) -> sa.RowMapping | None:
        if not self._database.is_sqlite:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_LOCK)))
        return connection.execute(watches.select().where(watches.c.name == name)).mappings().first()

    def _put(self, connection: sa.Connection, spec: WatchSpec, configured: bool) -> None:
        if spec.query is not None and self._settings.prometheus_url is None:
            raise Invalid("query: there is no Prometheus to ask. Set `prometheus_url` first.")
        record = self._locked(connection, spec.name)
        # One that is stored already runs on, although RE2 cannot read it.
        new = spec.selector and (record is None or record["spec"]["selector"] != spec.selector)
        if new and (objection := Selector(spec.selector or "").objection):
            raise Invalid(f"selector: {objection}")
        given = {"spec": spec.model_dump(mode="json"), "configured": configured}
        own = watches.c.name == spec.name
        if record is not None:
            edited = WatchSpec.model_validate(record["spec"]) != spec
            if edited or record["configured"] != configured:
                revision = _new_revision() if edited else record["revision"]
                connection.execute(watches.update().where(own).values(revision=revision, **given))
            if "config" in record["problems"]:
                report(connection, record["key"], "config", None)
            return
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


def _new_revision() -> int:
    return secrets.randbelow(2**31 - 2) + 2


def _if_free(key: int) -> sa.ColumnElement[bool]:
    own = sa.select(watches.c.key).where(watches.c.key == key).correlate(None)
    return watches.c.key.in_(own.with_for_update(skip_locked=True))


def _keeping(spec: WatchSpec, stored: WatchSpec, names: set[str]) -> WatchSpec:
    """The spec, with stored values for fields that it leaves out: these, and any that delete."""
    if stored.history > spec.history:
        names = names | {"history"}
    if (stored.drop_after_seconds or 0) > ENDED_SECONDS:
        names = names | {"drop_after_seconds"}
    if spec.model_fields_set & {"aggregate", "by", "without"}:
        names = names - {"by", "without"}
    kept = stored.model_dump(include=names - spec.model_fields_set)
    try:
        return WatchSpec.model_validate(spec.model_dump() | kept)
    except ValidationError:
        return spec  # It is another kind of watch, which its other rows will show.


def report(
    connection: sa.Connection,
    key: int,
    activity: Activity,
    problem: str | None,
    until: float | None = None,
) -> None:
    """Record what is wrong with one of a watch's activities, or that nothing is."""
    own = watches.c.key == key
    problems = connection.scalar(sa.select(watches.c.problems).where(own).with_for_update())
    if problems is not None and (until or problems.get(activity) != problem):
        problems = {**problems, activity: problem, activity + _UNTIL: until}
        problems = {name: text for name, text in problems.items() if text}
        connection.execute(watches.update().where(own).values(problems=problems))


def report_lost(connection: sa.Connection, key: int, spec: WatchSpec, lost: Sequence[str]) -> None:
    """Show a damaged block of history for as long as the gap can matter."""
    if lost:
        log.error("a block of history is damaged", watch=spec.name, cause=lost[0])
        why = "A block of its history is damaged, so charts and training lack some rows."
        report(connection, key, "history", why, time.time() + spec.history * spec.step_seconds)


def recorded_problems(record: sa.RowMapping) -> dict[str, str]:
    problems, now = record["problems"], time.time()
    return {
        name: text
        for name, text in problems.items()
        if not name.endswith(_UNTIL) and problems.get(name + _UNTIL, now) >= now
    }


def missing(name: str) -> NotFound:
    return NotFound(f"There is no watch {quoted(name)}. POST /v1/watches makes one.")
