"""Sessions as their models see them: what stands in a deletion's way, and moves in a promotion."""

import time
from contextlib import suppress

import sqlalchemy as sa

from adesn.service.base.errors import Damaged
from adesn.service.base.limits import Limits
from adesn.service.models.store import Models
from adesn.service.sessions import journal
from adesn.service.sessions.tables import sessions
from adesn.service.storage.database import Database, Sql

SETTLED_TOGETHER = 20


class SessionsOfModels:
    def __init__(self, database: Database, limits: Limits) -> None:
        self._database = database
        self._limits = limits

    def count(self, connection: sa.Connection, name: str, version: int | None) -> tuple[int, str]:
        query = sa.select(sa.func.count(), sa.func.min(sessions.c.id)).where(
            sessions.c.model == name
        )
        query = query if version is None else query.where(sessions.c.version == version)
        count, example = connection.execute(query).one()
        return count, example

    def delete(self, connection: sa.Connection, name: str) -> None:
        connection.execute(sessions.delete().where(sessions.c.model == name))

    def unpinned_versions(self, connection: sa.Connection, name: str) -> list[int]:
        query = sa.select(sessions.c.version).where(sessions.c.model == name, ~sessions.c.pinned)
        return list(connection.scalars(query.distinct()))

    def move(self, connection: sa.Connection, name: str, version: int) -> int:
        """One statement moves them all. Each state is handed over whenever it is next loaded."""
        others = sa.select(sessions.c.key).where(
            sessions.c.model == name, sessions.c.version != version, ~sessions.c.pinned
        )
        former = sa.func.coalesce(sessions.c.former_version, sessions.c.version)
        change = sessions.update().values(
            version=version,
            former_version=sa.case((sessions.c.seq > 0, sa.func.nullif(former, version))),
            lineage=journal.new_lineage(),
        )
        locked = others.order_by(sessions.c.key).with_for_update().correlate(None)
        return connection.execute(change.where(sessions.c.key.in_(locked))).rowcount

    def settle(self, models: Models, name: str) -> None:
        """Hand states over now, a few at a time, so that no step has to."""
        with self._database.read() as connection:
            query = _unsettled(name).with_only_columns(sessions.c.key)
            keys = list(connection.scalars(query))
        for at in range(0, len(keys), SETTLED_TOGETHER):
            some = _unsettled(name).where(sessions.c.key.in_(keys[at : at + SETTLED_TOGETHER]))
            with self._database.write() as connection:
                self._settle(connection, models, some)
            time.sleep(0.002)  # SQLite's lock has no queue, so waiting steps need a gap.

    def release(self, connection: sa.Connection, models: Models, name: str, version: int) -> None:
        query = _unsettled(name).where(sessions.c.former_version == version)
        self._settle(connection, models, query)

    def _settle(self, connection: sa.Connection, models: Models, ids: sa.Select[str]) -> None:
        sql, history = Sql.within(connection), self._limits.history_rows
        for session_id in connection.scalars(ids.with_for_update()).all():
            with suppress(Damaged):  # It says so when it is used, and holds up no other.
                journal.settle(sql, journal.load(sql, models, session_id, history), history)


def _unsettled(name: str) -> sa.Select[str]:
    query = sa.select(sessions.c.id).order_by(sessions.c.key)
    return query.where(sessions.c.model == name, sessions.c.former_version.is_not(None))
