"""One watch's series in memory. The same log entries always lead to the same state.

A series has a slot, and `CHUNK` neighbouring slots are saved, loaded and trained together.
"""

import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from adesn.core import Model, Stream, advance
from adesn.core.engine.replies import reply_type
from adesn.core.numeric.jit import entry
from adesn.service.metrics.labels import Labels
from adesn.service.watches.rows.aggregation import GROUP_FIELDS, Groups
from adesn.service.watches.rows.records import FIELDS, SAMPLE, Records, blank_series
from adesn.service.watches.spec import WatchSpec
from adesn.service.watches.state import history
from adesn.service.watches.state.lineage import Lineage
from adesn.service.watches.state.presence import PRESENCE_FIELDS, digest, identify

CHUNK = 128

NEXT = ["next_yhat", "next_lower", "next_upper"]
SERIES = np.dtype(
    [
        *FIELDS,
        *GROUP_FIELDS,
        *PRESENCE_FIELDS,
        # The latest row, and the forecast that stands for the next.
        ("rows", "i8"),
        ("row_index", "i8"),
        *[(name, "f8") for name in history.ANSWER],
        ("alert", "?"),
        ("reason", "u1"),
        *[(name, "f8") for name in NEXT],
        # Never given twice, so a slot's new series inherits nothing. 0 marks a free slot.
        ("serial", "i8"),
        ("id", "u8"),
        ("version", "i4"),  # Counts the models that have served.
        ("outdated", "?"),  # The model's options have changed since it was trained.
        ("backfilled", "?"),
        ("backfill_at", "f8"),  # After a failure: when to ask again, and how long that was.
        ("backfill_pause", "f8"),
        ("skill", "f8"),  # The model's error over the last-value forecast's, in validation.
        ("drifting", "?"),
        ("retry_at", "f8"),
        # The last training, whatever came of it.
        ("tried_at", "f8"),
        ("tried_rows", "i8"),
        ("trained_at", "f8"),
        ("challenger_mae", "f8"),
        ("incumbent_mae", "f8"),
    ]
)
_UNKNOWN = (*history.ANSWER, *NEXT, "challenger_mae", "incumbent_mae")
BLANK_SERIES = blank_series(SERIES, _UNKNOWN)
# A row of a `Steps` table with one target.
_REPLY = reply_type(1)
_KEPT_BY_RESTART = (
    "id",
    "service",
    "instance",
    "passing",
    "seen_at",
    "weighed",
    "fell_at",
    "moved",
)


@dataclass(slots=True)
class Chunk:
    saved_seq: int = 0
    # Of the spec that the chunk's series, models and streams were last fitted to.
    revision: int = 0
    model_digest: int = 0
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
        self.clear()

    def clear(self) -> None:
        """Forget everything, for it to be loaded again."""
        self.seq = 0
        self.lineage = Lineage()
        self.slots: dict[bytes, int] = {}
        self.chunks: list[Chunk] = []
        self.waiting: Records = np.empty(0, SAMPLE)  # For samples that they skipped.
        self.groups = Groups()
        # By slot.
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

    def make_room(self, chunk: int) -> None:
        if chunk < len(self.chunks):
            return
        count = max(chunk + 1, len(self.chunks) * 5 // 4) - len(self.chunks)
        self.chunks += [Chunk() for _ in range(count)]
        self.series = np.concatenate([self.series, np.zeros(count * CHUNK, SERIES)])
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
        self.keys[slot], serials = key, self.series["serial"]
        if serials[self.slots.get(key, slot)] <= serials[slot]:
            self.slots[key] = slot
        if not self.series["service"][slot]:
            one = self.series[slot]
            one["service"], one["instance"], one["passing"] = identify(self.labels(slot))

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
        for slot in slots:
            if self.slots.get(self.keys[slot]) == slot:
                del self.slots[self.keys[slot]]
            self.chunks[slot // CHUNK].failures.pop(int(self.series["serial"][slot]), None)
        self.series[slots] = np.zeros((), SERIES)
        self.keys[slots] = self.streams[slots] = None
        if len(self.waiting):
            self.waiting = self.waiting[~np.isin(self.waiting["slot"], slots)]
        if self.spec.aggregate:
            self.groups.drop(slots)

    def serve(self, slot: int, stream: Stream) -> None:
        self.streams[slot] = stream
        [[reply]] = stream.latest().table.view(_REPLY)
        for name, part in zip(NEXT, ("value", "lower", "upper"), strict=True):
            self.series[slot][name] = reply["prediction"][part][0]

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

    def step(self, rows: Records) -> None:
        """Answer rows, which are in order of slot, and note them in the history."""
        slots = rows["slot"]
        live = self.series["version"][slots] > 0
        replies = np.empty(0, _REPLY)
        if live.any():
            streams = self.streams[slots[live]].tolist()
            times = rows["index"][live] * self.spec.step_seconds
            table = advance(streams, rows["y"][live].reshape(-1, 1), times, trusted=True).table
            replies = table.view(_REPLY).ravel()
        past = np.empty(len(rows), history.PAST)
        _note_rows(self.series, rows, replies, past)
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


@entry
def _note_rows(series: Records, rows: Records, replies: Records, past: Records) -> None:
    """Note each row in its series and in `past`. `replies` has a row for each live one."""
    answered = 0
    for i in range(len(rows)):
        one, row = series[rows[i]["slot"]], past[i]
        one["rows"] += 1
        one["row_index"], one["y"] = rows[i]["index"], rows[i]["y"]
        if one["version"] > 0:
            verdict, judged = replies[answered]["verdict"], replies[answered]["judged"][0]
            coming = replies[answered]["prediction"][0]
            answered += 1
            one["score"], one["alert"] = verdict["score"], verdict["alert"] > 0
            one["reason"], one["next_yhat"] = verdict["reason"], coming["value"]
            one["next_lower"], one["next_upper"] = coming["lower"], coming["upper"]
            one["yhat"], one["lower"], one["upper"] = (
                judged["value"],
                judged["lower"],
                judged["upper"],
            )
        row["serial"], row["index"], row["y"] = one["serial"], one["row_index"], one["y"]
        row["yhat"], row["lower"], row["upper"] = one["yhat"], one["lower"], one["upper"]
        row["score"], row["alert"], row["reason"] = one["score"], one["alert"], one["reason"]
