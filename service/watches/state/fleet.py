"""One watch's series in memory. The same log entries always lead to the same state.

A series has a slot, and `CHUNK` neighbouring slots are saved, loaded and trained together.
"""

import time
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from adesn.core import Model, Stream, advance
from adesn.service.datasets.reading.table import Floats
from adesn.service.metrics.kinship import Kinship, digest, identify
from adesn.service.metrics.labels import NAME, Labels
from adesn.service.watches.rows.aggregation import Groups
from adesn.service.watches.rows.records import SAMPLE, Records
from adesn.service.watches.spec import WatchSpec
from adesn.service.watches.state import history
from adesn.service.watches.state.lineage import Lineage
from adesn.service.watches.state.presence import NO_OUTAGE
from adesn.service.watches.state.series import (
    BLANK_SERIES,
    ENDED,
    NEXT,
    REPLY,
    SERIES,
    note_rows,
    note_standing,
)

CHUNK = 128

_KEPT_BY_RESTART = ("id", *Kinship._fields, "seen_at", "heard_at", "weighed", "fell_at", "moved")


@dataclass(slots=True)
class Chunk:
    saved_seq: int = 0
    # Of the spec that the chunk's series, models and streams were last fitted to.
    revision: int = 0
    model_digest: int = 0
    selector_digest: int = 0
    # What the log holds and the snapshot does not.
    first_unsaved: int = 0
    unsaved_since: float = 0
    unsaved_samples: int = 0
    unsaved_rows: bytearray = field(default_factory=bytearray)
    # By serial, why the last training gave no model.
    failures: dict[int, str] = field(default_factory=dict)

    def mark_saved(self, seq: int) -> None:
        self.saved_seq, self.first_unsaved, self.unsaved_samples = seq, 0, 0
        self.unsaved_rows = bytearray()


class Closed(NamedTuple):
    slot: int
    serial: int
    key: bytes
    run: tuple[Any, ...]


def series_key(labels: Labels) -> bytes:
    # The copy sheds the kilobyte that orjson allocates for even the shortest text.
    return bytes(memoryview(orjson.dumps(labels)))


def for_stepping(model: Model) -> Model:
    """The part of a model that steps need, which is a quarter of it. The rest stays on disk."""
    return Model(model.network)


def span(chunk: int) -> slice:
    return slice(chunk * CHUNK, (chunk + 1) * CHUNK)


class Fleet:
    def __init__(self, key: int, spec: WatchSpec, revision: int) -> None:
        self.key = key
        self.spec = spec
        self.revision = revision
        self.outage = NO_OUTAGE  # This process's own, so no entry may depend on it.
        self.clear()

    def clear(self) -> None:
        """Forget everything, for it to be loaded again."""
        self.seq = 0
        self.lineage = Lineage()
        self.slots: dict[bytes, int] = {}
        self.chunks: list[Chunk] = []
        self.waiting: Records = np.empty(0, SAMPLE)  # For samples that they skipped.
        self.groups = Groups()
        self.closed: list[Closed] = []  # Incidents that the store may not have yet.
        self.revised = object()  # Another once series have come, gone or got their first model.
        # By slot.
        self.unrecorded = np.zeros(0, bool)  # Its open incident has changed.
        self.series: Records = np.zeros(0, SERIES)
        self.keys: NDArray[Any] = np.empty(0, object)
        self.streams: NDArray[Any] = np.empty(0, object)

    def used(self, chunk: int | None = None) -> NDArray[np.int64]:
        if chunk is None:
            return np.flatnonzero(self.series["serial"])
        return np.flatnonzero(self.series["serial"][span(chunk)]) + chunk * CHUNK

    def free_slots(self, count: int) -> NDArray[np.int64]:
        beyond = np.arange(count) + len(self.series)
        return np.concatenate([np.flatnonzero(self.series["serial"] == 0), beyond])[:count]

    def labels(self, slot: int) -> Labels:
        labels: Labels = orjson.loads(self.keys[slot])
        return labels

    def seen_as(self, key: bytes) -> Labels:
        """A series' labels as mutes and the incident store have them."""
        labels: Labels = orjson.loads(key)
        return {"watch": self.spec.name} | labels

    def target(self, key: bytes) -> str:
        """What a reason calls a series."""
        return self.seen_as(key).get(NAME, self.spec.name)

    def make_room(self, chunk: int) -> None:
        if chunk < len(self.chunks):
            return
        count = max(chunk + 1, len(self.chunks) * 5 // 4) - len(self.chunks)
        self.chunks += [Chunk() for _ in range(count)]
        self.series = np.concatenate([self.series, np.zeros(count * CHUNK, SERIES)])
        self.unrecorded = np.concatenate([self.unrecorded, np.zeros(count * CHUNK, bool)])
        self.keys = np.concatenate([self.keys, np.empty(count * CHUNK, object)])
        self.streams = np.concatenate([self.streams, np.empty(count * CHUNK, object)])

    def add(self, slot: int, key: bytes, kind: int, seq: int, now: float) -> None:
        self.series[slot] = BLANK_SERIES
        one = self.series[slot]
        one["serial"], one["kind"], one["seen_at"] = _serial(seq, slot), kind, now
        one["id"] = digest(key)
        self.name(slot, key)

    def name(self, slot: int, key: bytes) -> None:
        """In a replay, a chunk that is behind may yet hold an earlier series of the same name."""
        self.keys[slot], serials, self.revised = key, self.series["serial"], object()
        if serials[self.slots.get(key, slot)] <= serials[slot]:
            self.slots[key] = slot
        if not self.series["service"][slot]:
            one = self.series[slot]
            for name, value in identify(self.labels(slot))._asdict().items():
                one[name] = value

    def restart(self, slot: int, kind: int, seq: int) -> None:
        """A series is of another kind than was thought, so its rows and model mean nothing."""
        key, before = self.keys[slot], self.series[slot].copy()
        self.drop([slot])
        self.series[slot] = BLANK_SERIES
        one = self.series[slot]
        one["serial"], one["kind"] = _serial(seq, slot), kind
        for name in _KEPT_BY_RESTART:
            one[name] = before[name]
        self.name(slot, key)

    def drop(self, slots: list[int]) -> None:
        self.revised = object()
        for slot in slots:
            self.close(slot)
            if self.slots.get(self.keys[slot]) == slot:
                del self.slots[self.keys[slot]]
            self.chunks[slot // CHUNK].failures.pop(int(self.series["serial"][slot]), None)
        self.series[slots] = np.zeros((), SERIES)
        self.keys[slots] = self.streams[slots] = None
        if len(self.waiting):
            self.waiting = self.waiting[~np.isin(self.waiting["slot"], slots)]
        if self.spec.aggregate:
            self.groups.drop(slots)

    def close(self, slot: int) -> None:
        """End a series' incident, if it has one."""
        one = self.series[slot]
        if one["run"]["severity"]:
            self.closed.append(Closed(slot, int(one["serial"]), self.keys[slot], one["run"].item()))
            one["run"]["severity"] = 0

    def serve(self, slot: int, stream: Stream) -> None:
        """Give a series a stream, or show that its stream has been changed."""
        one, replies = self.series[slot], stream.latest().table.view(REPLY).ravel()
        if self.streams[slot] is None:
            self.revised = object()
        elif not np.isnan(one["score"]):
            ended = note_standing(self.series, slot, replies, self.spec.step_seconds)
            self.unrecorded[slot] = True
            if ended:
                self.close(slot)
        self.streams[slot] = stream
        for name, part in zip(NEXT, ("value", "lower", "upper"), strict=True):
            one[name] = replies[0]["prediction"][part][0]

    def note_unsaved(self, seq: int, samples: Records) -> Records:
        """Count samples against their chunks, and leave out those already in a snapshot."""
        saved = []
        for number, start, end in _runs(samples["slot"]):
            chunk = self.chunks[number]
            if chunk.saved_seq >= seq:
                saved.append(number)
                continue
            if not chunk.first_unsaved:
                chunk.first_unsaved, chunk.unsaved_since = seq, time.monotonic()
            chunk.unsaved_samples += end - start
        return samples.compress(~np.isin(samples["slot"] // CHUNK, saved)) if saved else samples

    def add_past(self, slot: int, rows: Records) -> None:
        """Rows from before a series' first, which no model answers."""
        past, one = history.unanswered(len(rows)), self.series[slot]
        past["serial"], past["index"], past["y"] = one["serial"], rows["index"], rows["y"]
        self.chunks[slot // CHUNK].unsaved_rows += past.tobytes()
        one["rows"] += len(rows)

    def step(self, rows: Records, muted: NDArray[np.bool_], peers: Floats | None = None) -> None:
        """Answer rows, which are in order of slot, and note them in the history."""
        slots, step = rows["slot"], self.spec.step_seconds
        live = self.series["version"][slots] > 0
        replies = np.empty(0, REPLY)
        if live.any():
            streams, values = self.streams[slots[live]].tolist(), rows["y"][live].reshape(-1, 1)
            given = (True, muted[live], None if peers is None else peers[live])
            table = advance(streams, values, rows["index"][live] * step, *given).table
            replies = table.view(REPLY).ravel()
        past, ended = np.empty(len(rows), history.PAST), np.empty(len(replies), ENDED)
        count = note_rows(self.series, rows, replies, step, past, ended, self.unrecorded)
        for slot, run in ended[:count].tolist():
            self.closed.append(Closed(slot, int(self.series["serial"][slot]), self.keys[slot], run))
        past["muted"] = muted
        packed, width = past.view(np.uint8).data, past.itemsize
        for number, start, end in _runs(slots):
            self.chunks[number].unsaved_rows += packed[start * width : end * width]


def _serial(seq: int, slot: int) -> int:
    return seq * CHUNK + slot % CHUNK


def _runs(slots: NDArray[Any]) -> list[tuple[int, int, int]]:
    """Each chunk among some slots in order, with where its slots start and end."""
    chunks = slots // CHUNK
    starts = np.flatnonzero(np.diff(chunks, prepend=-1))
    ends = [*starts[1:].tolist(), len(slots)]
    return list(zip(chunks[starts].tolist(), starts.tolist(), ends, strict=True))
