"""Every watch's fleet in this process, kept level with the database. For one thread alone."""

import sqlalchemy as sa
import structlog

from adesn.core import FormatError
from adesn.service.base.errors import Damaged
from adesn.service.storage.database import Database, Sql
from adesn.service.watches.spec import WatchSpec
from adesn.service.watches.state import journal
from adesn.service.watches.state.fleet import Fleet
from adesn.service.watches.store import missing
from adesn.service.watches.tables import watches

log = structlog.get_logger(__name__)


class Fleets:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.by_key: dict[int, Fleet] = {}
        # Watches whose stored state cannot be read, and why. Their fleets stay empty.
        self.damaged: dict[int, str] = {}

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
            found = sql.rows("SELECT key, revision, seq FROM watches ORDER BY key")
            fleets = {key: self._current(connection, key, revision) for key, revision, _ in found}
            self.by_key = fleets
            for key, _, head in found:
                if key not in self.damaged:
                    self._catch_up(sql, fleets[key], head)

    def forget(self, fleet: Fleet) -> None:
        """Its memory cannot be trusted. The next refresh loads it again."""
        self.by_key[fleet.key] = Fleet(fleet.key, fleet.spec, fleet.revision)

    def _current(self, connection: sa.Connection, key: int, revision: int) -> Fleet:
        fleet = self.by_key.get(key)
        if fleet is None or fleet.revision != revision:
            stored = connection.scalar(sa.select(watches.c.spec).where(watches.c.key == key))
            spec = WatchSpec.model_validate(stored)
            fleet = fleet or Fleet(key, spec, revision)
            fleet.spec, fleet.revision = spec, revision
        return fleet

    def _catch_up(self, sql: Sql, fleet: Fleet, head: int) -> None:
        try:
            journal.catch_up(sql, fleet, head)
        except FormatError as error:
            log.error("a watch cannot be opened", watch=fleet.spec.name, cause=str(error))
            self.forget(fleet)
            advice = "Delete it and make it again, or restore a backup."
            self.damaged[fleet.key] = f"The watch cannot be opened. {error} {advice}"
