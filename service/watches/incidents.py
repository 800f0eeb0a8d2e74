"""Watches as the incident store sees them. These are called from a request's thread."""

from contextlib import suppress
from functools import partial

import numpy as np
import sqlalchemy as sa

from adesn.service.base.errors import Unavailable
from adesn.service.incidents import charts
from adesn.service.incidents.mutes import Rule
from adesn.service.incidents.schemas import Verdict
from adesn.service.incidents.store import note_feedback
from adesn.service.storage.database import Database, Sql
from adesn.service.watches.monitor import Monitor
from adesn.service.watches.state import history
from adesn.service.watches.state.entries import Command
from adesn.service.watches.state.fleet import Fleet, span

# While a large fleet loads, the list of incidents answers from what is stored.
PATIENCE_SECONDS = 2
LEAST_MUTED_ROWS = 3  # Fewer are not worth a training.


class WatchIncidents:
    def __init__(self, database: Database, monitor: Monitor) -> None:
        self._database = database
        self._monitor = monitor

    def record(self) -> None:
        with suppress(TimeoutError):
            self._monitor.call(self._monitor.tending.record).result(PATIENCE_SECONDS)

    def rows(self, record: sa.RowMapping) -> charts.Rows:
        chunk, serial = record["chunk"], record["serial"]

        def unsaved() -> tuple[bytes, float]:
            fleet = self._monitor.fleets.named(record["source"])
            return bytes(fleet.chunks[chunk].unsaved_rows), fleet.spec.step_seconds

        rows, step = self._monitor.call(unsaved).result()
        wanted = {
            serial: range(
                record["first_seq"] - charts.BEFORE, record["last_seq"] + charts.AFTER + 1
            )
        }
        with self._database.read() as connection:
            found = history.read(Sql.within(connection), record["watch"], chunk, wanted, [], rows)
        return history.as_chart(found[serial], step)

    def give_feedback(self, record: sa.RowMapping, verdict: Verdict) -> None:
        def command(fleet: Fleet, sql: Sql) -> list[Command]:
            own = span(record["chunk"])
            found = np.flatnonzero(fleet.series["serial"][own] == record["serial"]) + own.start
            if not note_feedback(sql, record["id"], verdict) or not len(found):
                return []
            run = fleet.series["run"][found[0]]
            is_open = bool(run["severity"] and run["first"]["seq"] == record["first_seq"])
            return [
                Command(
                    int(found[0]), verdict, record["peak_value"], record["peak_expected"], is_open
                )
            ]

        def log() -> None:
            fleet = self._monitor.fleets.named(record["source"])
            if not self._monitor.ingestion.tick(fleet, partial(command, fleet)):
                raise Unavailable("Another server holds the watch. Try again shortly.")

        self._monitor.call(log).result()

    def relearn(self, rule: Rule) -> None:
        def commands(fleet: Fleet, _: Sql | None = None) -> list[Command]:
            series, step = fleet.series, fleet.spec.step_seconds
            last = series["index"] * step
            first = last - np.minimum(series["rows"], fleet.spec.history) * step
            overlap = np.minimum(last, rule.window.last) - np.maximum(first, rule.window.start)
            slots = np.flatnonzero((series["version"] > 0) & (overlap >= LEAST_MUTED_ROWS * step))
            chosen = self._monitor.ingestion.context(fleet).selected(fleet, rule, slots)
            return [Command(slot, "relearn") for slot in slots[chosen].tolist()]

        def log() -> None:
            for fleet in filter(commands, self._monitor.fleets.sound()):
                self._monitor.ingestion.tick(fleet, partial(commands, fleet))

        self._monitor.call(log).result()
