"""Writing a fleet's snapshots and incidents, under its watch's lock."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

import sqlalchemy as sa

from adesn.core import Model
from adesn.service.incidents.mutes import Mutes
from adesn.service.storage.database import Database, Sql
from adesn.service.watches.intake.ingestion import Ingestion
from adesn.service.watches.state import history, journal
from adesn.service.watches.state.fleet import Fleet
from adesn.service.watches.state.fleets import Fleets
from adesn.service.watches.store import report_lost
from adesn.service.watches.upkeep import changes
from adesn.service.watches.upkeep.recording import Recorder

# Writes a chunk's incidents, and gives what to call once they are committed.
Record = Callable[[], Callable[[], None]]


class Saving:
    def __init__(
        self, database: Database, fleets: Fleets, ingestion: Ingestion, mutes: Mutes
    ) -> None:
        self._database = database
        self._fleets = fleets
        self._ingestion = ingestion
        self._mutes = mutes
        self._recorders: WeakKeyDictionary[Fleet, Recorder] = WeakKeyDictionary()

    def is_behind(self, fleet: Fleet) -> bool:
        return self._recorder(fleet).is_behind(fleet, self._ingestion.listening_since)

    def record(self, fleet: Fleet) -> None:
        """Store what has happened to its incidents. Until it is saved, the log has that too."""
        with self._database.write() as connection:
            sql = Sql.within(connection)
            if not self._fleets.lock(sql, fleet):
                return
            written = self._record(sql, fleet, None)
        written()

    @contextmanager
    def locked(self, fleet: Fleet, number: int) -> Iterator["LockedChunk | None"]:
        locked = None
        try:
            with self._database.write() as connection:
                sql = Sql.within(connection)
                # Catching up may have found that the chunk was lost with its commits.
                if self._fleets.lock(sql, fleet) and number < len(fleet.chunks):
                    locked = LockedChunk(
                        connection, fleet, number, lambda: self._record(sql, fleet, number)
                    )
                yield locked
        except BaseException:
            if locked and locked.changed:
                fleet.clear()
            raise
        if locked:
            locked.committed()

    def _recorder(self, fleet: Fleet) -> Recorder:
        return self._recorders.get(fleet) or self._recorders.setdefault(fleet, Recorder())

    def _record(self, sql: Sql, fleet: Fleet, chunk: int | None) -> Callable[[], None]:
        rules, since = self._mutes.rules(sql), self._ingestion.listening_since
        return self._recorder(fleet).write(sql, fleet, rules, since, chunk)


class LockedChunk:
    """One chunk, while this process holds its watch's lock."""

    def __init__(
        self, connection: sa.Connection, fleet: Fleet, number: int, record: Record
    ) -> None:
        self.connection = connection
        self.sql = Sql.within(connection)
        self.new_models: dict[int, Model] = {}
        self.lost: history.Lost = []
        # Whether memory is ahead of the database, and so worthless unless the commit succeeds.
        self.changed = False
        self._fleet = fleet
        self._number = number
        self._record = record
        self._saved: tuple[int, Callable[[], None]] | None = None

    def snapshot(self, gone: list[int] | None = None) -> None:
        fleet, number = self._fleet, self._number
        edited, members = fleet.chunks[number].revision != fleet.revision, len(fleet.groups.members)
        changed, self.changed = self.changed, True
        changes.fit_to_spec(fleet, number)
        changes.review(fleet, number, gone or [])
        self.changed = changed or edited or bool(gone) or members != len(fleet.groups.members)
        recorded = self._record()
        self._saved = journal.save(self.sql, fleet, number, self.new_models, self.lost), recorded
        report_lost(self.connection, fleet.key, fleet.spec, self.lost)

    def committed(self) -> None:
        if self._saved:
            self._fleet.seq, recorded = self._saved
            self._fleet.chunks[self._number].mark_saved(self._fleet.seq)
            self._fleet.lineage.confirm()
            recorded()
