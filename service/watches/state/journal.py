"""A watch on disk: a log of samples, and a snapshot of each chunk as of some point in that log.

Samples are the only change that the log carries. Any other, such as a new model or a dropped
series, is made in memory and saved as a snapshot. So a restart and a replica that has fallen
behind do the same thing: load the snapshots that are new to them, then apply the log.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import structlog

from adesn.core import Model, Stream
from adesn.core.state.codec import share_headers, shared_blobs
from adesn.core.state.fields import blank_record, load_records
from adesn.service.base.errors import Unavailable
from adesn.service.incidents.writing import latest_run
from adesn.service.storage.database import Sql
from adesn.service.storage.formats import WATCH_SNAPSHOT
from adesn.service.watches.rows.aggregation import BLANK_MEMBER, PART
from adesn.service.watches.rows.records import BLANK_SAMPLE, Records
from adesn.service.watches.state import history
from adesn.service.watches.state.entries import Entry, apply
from adesn.service.watches.state.fleet import (
    CHUNK,
    Chunk,
    Fleet,
    for_stepping,
    span,
)
from adesn.service.watches.state.packing import pack_models, unpack_models
from adesn.service.watches.state.series import BLANK_SERIES

ENTRIES_A_READ = 100
# What has arrived and is not yet a row.
_OPEN = {"waiting": BLANK_SAMPLE, "members": BLANK_MEMBER, "parts": blank_record(PART)}

log = structlog.get_logger(__name__)


@dataclass
class Snapshot:
    """One chunk. A slot with no series has an empty key, and one with no model an empty dump."""

    series: Records
    keys: list[bytes]
    streams: list[bytes]
    revision: int
    model_digest: int
    selector_digest: int
    failures: dict[int, str]
    waiting: Records
    members: Records
    parts: Records

    def dump(self) -> bytes:
        document = vars(self) | {"failures": list(self.failures.items())}
        for name in ("streams", *(name for name in _OPEN if not len(document[name]))):
            del document[name]
        return WATCH_SNAPSHOT.dump(document | share_headers("streams", self.streams))

    @classmethod
    def load(cls, data: bytes) -> Self:
        found = WATCH_SNAPSHOT.load(data)
        return cls(
            series=load_records(found, "series", BLANK_SERIES),
            keys=found["keys"],
            streams=shared_blobs(found, "streams"),
            revision=found["revision"],
            model_digest=found["model_digest"],
            selector_digest=found["selector_digest"],
            failures=dict(found["failures"]),
            **{
                name: load_records(found, name, blank) if name in found else np.repeat(blank, 0)
                for name, blank in _OPEN.items()
            },
        )


def catch_up(sql: Sql, fleet: Fleet, head: int, writers: str) -> None:
    if head < fleet.seq or not fleet.lineage.leads_to(writers):
        log.warning("the database has lost commits; loading a watch again", watch=fleet.spec.name)
        fleet.clear()
    if head == fleet.seq:
        return
    newer = "SELECT chunk FROM watch_snapshots WHERE watch = ? AND seq > ? ORDER BY chunk"
    for (chunk,) in sql.rows(newer, (fleet.key, fleet.seq)):
        load(sql, fleet, chunk)
    following = "SELECT seq, data FROM watch_log WHERE watch = ? AND seq > ? ORDER BY seq LIMIT ?"
    while entries := sql.rows(following, (fleet.key, fleet.seq, ENTRIES_A_READ)):
        for seq, data in entries:
            apply(fleet, seq, Entry.load(data))
    fleet.seq, fleet.lineage.writers = head, writers


def append(sql: Sql, fleet: Fleet, entry: Entry) -> int:
    """Log an entry, and return its number. It is for the caller to apply, once committed."""
    seq = fleet.seq + 1
    data = entry.dump()
    sql.run("INSERT INTO watch_log (watch, seq, data) VALUES (?, ?, ?)", (fleet.key, seq, data))
    _move_head(sql, fleet, seq)
    return seq


def save(
    sql: Sql, fleet: Fleet, number: int, new_models: Mapping[int, Model], lost: history.Lost
) -> int:
    """Snapshot a chunk, move its new rows to the history, and trim what that makes needless."""
    seq, chunk, slots = fleet.seq + 1, fleet.chunks[number], span(number)
    members, parts = fleet.groups.within(slots)
    snapshot = Snapshot(
        series=fleet.series[slots],
        keys=[key or b"" for key in fleet.keys[slots].tolist()],
        streams=[b"" if each is None else each.dump() for each in fleet.streams[slots].tolist()],
        revision=chunk.revision,
        model_digest=chunk.model_digest,
        selector_digest=chunk.selector_digest,
        failures=chunk.failures,
        waiting=fleet.waiting[fleet.waiting["slot"] // CHUNK == number],
        members=members,
        parts=parts,
    )
    _put(sql, "watch_snapshots", fleet, number, seq, snapshot.dump())
    if new_models:
        _store_models(sql, fleet, number, seq, new_models)

    if chunk.unsaved_rows:
        rows = np.frombuffer(bytes(chunk.unsaved_rows), history.PAST)
        history.append(sql, fleet.key, number, seq, rows, lost)
    latest = fleet.series["index"][fleet.used(number)]
    history.trim(sql, fleet.key, number, latest, fleet.spec.history, fleet.spec.step_seconds)

    needed = (each.first_unsaved for each in fleet.chunks if each is not chunk)
    first = min(filter(None, needed), default=seq)
    sql.run("DELETE FROM watch_log WHERE watch = ? AND seq < ?", (fleet.key, first))
    _move_head(sql, fleet, seq)
    return seq


def load(sql: Sql, fleet: Fleet, number: int) -> None:
    seq, snapshot = read_snapshot(sql, fleet.key, number)
    fleet.make_room(number)
    models = _models(sql, fleet, number)
    states = zip(models, snapshot.streams, strict=True)
    streams = [model.restore(state) if model and state else None for model, state in states]
    fleet.series["run"]["severity"][span(number)] = 0  # Whoever saved it has stored these.
    fleet.drop(fleet.used(number).tolist())
    fleet.waiting = np.concatenate([fleet.waiting, snapshot.waiting])
    fleet.groups.add(snapshot.members, snapshot.parts)
    fleet.series[span(number)] = snapshot.series
    for slot, key in enumerate(snapshot.keys, number * CHUNK):
        if key:
            fleet.name(slot, key)
            fleet.streams[slot] = streams[slot % CHUNK]
    _resume_incidents(sql, fleet, number)
    fleet.chunks[number] = Chunk(
        seq,
        snapshot.revision,
        snapshot.model_digest,
        snapshot.selector_digest,
        failures=snapshot.failures,
    )


def _resume_incidents(sql: Sql, fleet: Fleet, number: int) -> None:
    """A snapshot in format 1 says only that a series alerts. The store has the rest."""
    series = fleet.series[span(number)]
    for place in np.flatnonzero(series["alert"] & (series["run"]["severity"] == 0)).tolist():
        own = (fleet.key, number, int(series["serial"][place]))
        if found := latest_run(sql, "watch = ? AND chunk = ? AND serial = ?", own, ()):
            series["run"][place] = found[1]


def read_snapshot(sql: Sql, watch: int, chunk: int) -> tuple[int, Snapshot]:
    query = "SELECT seq, data FROM watch_snapshots WHERE watch = ? AND chunk = ?"
    [(seq, data)] = sql.rows(query, (watch, chunk))
    return seq, Snapshot.load(data)


def stored_models(sql: Sql, fleet: Fleet, number: int) -> list[Model | None]:
    """A chunk's whole models. It has none if another replica has just changed them."""
    query = "SELECT data FROM watch_models WHERE watch = ? AND chunk = ? AND seq <= ?"
    stored = sql.rows(query, (fleet.key, number, fleet.seq))
    return unpack_models(stored[0][0], slim=True) if stored else [None] * CHUNK


def forecaster(sql: Sql, fleet: Fleet, slot: int) -> Stream:
    """A copy of a series' stream, with the part of its model that only long forecasts need."""
    if model := stored_models(sql, fleet, slot // CHUNK)[slot % CHUNK]:
        return model.restore(fleet.streams[slot].dump())
    raise Unavailable("The series' model is being replaced. Try again shortly.")


def _models(sql: Sql, fleet: Fleet, number: int) -> list[Model | None]:
    query = "SELECT data FROM watch_models WHERE watch = ? AND chunk = ? AND seq > ?"
    if changed := sql.rows(query, (fleet.key, number, fleet.chunks[number].saved_seq)):
        return [model and for_stepping(model) for model in unpack_models(changed[0][0], slim=True)]
    return [None if stream is None else stream.model for stream in fleet.streams[span(number)]]


def _store_models(sql: Sql, fleet: Fleet, number: int, seq: int, new: Mapping[int, Model]) -> None:
    before = stored_models(sql, fleet, number)
    models = [
        None if fleet.streams[slot] is None else new[slot].slim() if slot in new else model
        for slot, model in enumerate(before, number * CHUNK)
    ]
    _put(sql, "watch_models", fleet, number, seq, pack_models(models))


def _put(sql: Sql, table: str, fleet: Fleet, chunk: int, seq: int, data: bytes) -> None:
    sql.run(
        f"INSERT INTO {table} (watch, chunk, seq, data) VALUES (?, ?, ?, ?)"
        " ON CONFLICT (watch, chunk) DO UPDATE SET seq = excluded.seq, data = excluded.data",
        (fleet.key, chunk, seq, data),
    )


def _move_head(sql: Sql, fleet: Fleet, seq: int) -> None:
    writers = fleet.lineage.sign(seq)
    sql.run("UPDATE watches SET seq = ?, writers = ? WHERE key = ?", (seq, writers, fleet.key))
