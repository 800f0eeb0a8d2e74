"""Every watch's fleet in this process, kept level with the database. For one thread alone."""

import time
from typing import Any

import sqlalchemy as sa
import structlog

from adesn.core import FormatError
from adesn.service.base.errors import Damaged
from adesn.service.storage.database import Database, Sql
from adesn.service.watches.spec import WatchSpec
from adesn.service.watches.state import journal
from adesn.service.watches.state.fleet import Fleet
from adesn.service.watches.state.presence import Outage
from adesn.service.watches.store import missing
from adesn.service.watches.tables import watches

log = structlog.get_logger(__name__)

# One thread serves every watch, so it waits only briefly for one, and then not again until it is
# free. PostgreSQL ends a holder's transaction once that has been idle for FROZEN_SECONDS.
LOCK_WAIT_SECONDS, FROZEN_SECONDS = 1, 15
_LOCK_NOT_AVAILABLE = "55P03"


class Fleets:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.by_key: dict[int, Fleet] = {}
        # Watches whose stored state cannot be read, and why. Their fleets stay empty.
        self.damaged: dict[int, str] = {}
        # Watches whose lock another server would not give up.
        self.blocked: set[int] = set()
        self._outage: Outage | None = None

    def note_outage(self) -> None:
        """Samples may have been missed, up to the next refresh that succeeds."""
        self._outage = None

    def sound(self) -> list[Fleet]:
        return [fleet for key, fleet in self.by_key.items() if key not in self.damaged]

    def named(self, name: str) -> Fleet:
        for key, fleet in self.by_key.items():
            if fleet.spec.name == name:
                if key in self.damaged:
                    raise Damaged(self.damaged[key])
                return fleet
        raise missing(name)

    def refresh(self) -> None:
        """Catch up with other processes, holding no lock, since loading a fleet can take long."""
        with self._database.read() as connection:
            sql = Sql.within(connection)
            found = sql.rows("SELECT key, revision, seq, writers FROM watches ORDER BY key")
            fleets = {key: self._current(connection, key, revision) for key, revision, *_ in found}
            self.by_key = fleets
            for key, _, *head in found:
                if key not in self.damaged:
                    self._catch_up(sql, fleets[key], *head)
        if self._outage is None:
            heard = (fleet.series["seen_at"].max(initial=0) for fleet in fleets.values())
            self._outage = Outage(float(max(heard, default=0)), time.time())
        for fleet in fleets.values():
            fleet.outage = self._outage

    def lock(self, sql: Sql, fleet: Fleet) -> bool:
        """Become a watch's one writer, and catch up. False if it is gone, damaged or blocked."""
        if fleet.key in self.damaged:
            return False
        query = "SELECT seq, writers FROM watches WHERE key = ?"
        found = sql.rows(query, (fleet.key,)) if sql.is_sqlite else self._wait(sql, fleet.key)
        return bool(found) and self._catch_up(sql, fleet, *found[0][:2])

    def _wait(self, sql: Sql, key: int) -> list[tuple[Any, ...]]:
        query = (
            "SELECT seq, writers,"
            f" set_config('idle_in_transaction_session_timeout', '{FROZEN_SECONDS}s', true)"
            " FROM watches WHERE key = ? FOR UPDATE"
        )
        if found := sql.rows(f"{query} SKIP LOCKED", (key,)):
            self.blocked.discard(key)
        elif key not in self.blocked:
            sql.run(f"SAVEPOINT waiting; SET LOCAL lock_timeout = '{LOCK_WAIT_SECONDS}s'")
            try:
                found = sql.rows(query, (key,))
            except self._database.failures as error:
                if getattr(error, "sqlstate", None) != _LOCK_NOT_AVAILABLE:
                    raise
                sql.run("ROLLBACK TO waiting")
                self.blocked.add(key)
        return found

    def _current(self, connection: sa.Connection, key: int, revision: int) -> Fleet:
        fleet = self.by_key.get(key)
        if fleet is None or fleet.revision != revision:
            stored = connection.scalar(sa.select(watches.c.spec).where(watches.c.key == key))
            spec = WatchSpec.model_validate(stored)
            fleet = fleet or Fleet(key, spec, revision)
            fleet.spec, fleet.revision = spec, revision
        return fleet

    def _catch_up(self, sql: Sql, fleet: Fleet, head: int, writers: str) -> bool:
        try:
            journal.catch_up(sql, fleet, head, writers)
        except self._database.failures:
            raise
        except MemoryError:
            fleet.clear()
            raise
        except Exception as error:
            log.exception("a watch cannot be opened", watch=fleet.spec.name)
            fleet.clear()
            why = error if isinstance(error, FormatError) else "The server's log says why."
            advice = "Delete it and make it again, or restore a backup."
            self.damaged[fleet.key] = f"The watch cannot be opened. {why} {advice}"
        return fleet.key not in self.damaged
