"""A session on disk: a snapshot of its state, and a log of rows with their answers.

The log is little-endian float64, a row after another: the time as sent, the values in the model's
column order, then the answer as `Steps.table` has it. Its newest rows sit in the session's own
record, and move to the `steps` table in blocks. A step then changes one record, and the records of
many sessions share a page of the database.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from zoneinfo import ZoneInfo

import numpy as np
import orjson
from numpy.typing import NDArray

from adesn.core import Column, FormatError, Model, Stream, StreamOptions
from adesn.service.errors import Damaged, NotFound, quoted
from adesn.service.models.store import ModelFile, Models
from adesn.service.sessions.schemas import Start
from adesn.service.storage.database import Sql

Rows = NDArray[np.float64]


class Layout:
    """What a session's rows look like, worked out once from its model."""

    __slots__ = ("answer_at", "columns", "inputs", "step", "targets", "width", "zone")

    def __init__(self, model: Model) -> None:
        self.columns = model.spec.columns
        self.inputs = model.spec.input_names
        self.targets = tuple(model.spec.targets)
        self.step = model.step_seconds
        self.zone = ZoneInfo(model.spec.timezone)
        self.answer_at = 1 + len(self.columns)
        self.width = self.answer_at + Column.PREDICTION + 3 * len(self.targets)

    def times(self, rows: Rows) -> Rows:
        return rows[:, 0]

    def values(self, rows: Rows) -> Rows:
        return rows[:, 1 : self.answer_at]

    def answers(self, rows: Rows) -> Rows:
        return rows[:, self.answer_at :]


@dataclass(slots=True)
class Live:
    """A session's state in memory, as of row `seq`."""

    key: int
    lineage: int
    seq: int
    stream: Stream
    layout: Layout
    start: Start
    alert: bool = False
    tail: bytes = b""
    checked: object = None
    used_at: float = math.nan


def load(sql: Sql, models: Models, session_id: str) -> Live:
    """Rebuild a session: its snapshot, or its model's start, and then the log."""
    found = sql.rows(
        "SELECT s.key, s.lineage, s.seq, s.start, s.options, v.file, v.sha256,"
        " n.seq, n.state FROM sessions s"
        " JOIN versions v ON v.model = s.model AND v.version = s.version"
        " LEFT JOIN snapshots n ON n.session = s.key WHERE s.id = ?",
        (session_id,),
    )
    if not found:
        raise missing(session_id)
    key, lineage, head, start, options, file, sha256, seq, state = found[0]
    model = models.load(ModelFile(file, sha256))
    try:
        if state is None:
            options = orjson.loads(options) if sql.is_sqlite else options
            stream = model.stream(start, StreamOptions(**options))
        else:
            stream = model.restore(state)
    except FormatError as error:
        raise Damaged(f"The session's state cannot be opened. {error} Reset it.") from error
    live = Live(key, lineage, seq or 0, stream, Layout(model), start)
    if not catch_up(sql, live, head):
        raise Damaged("The session's log has lost rows. Reset it, or restore a backup.")
    return live


def model_files(sql: Sql, session_ids: Sequence[str]) -> list[ModelFile]:
    query = (
        "SELECT DISTINCT v.file, v.sha256 FROM sessions s"
        " JOIN versions v ON v.model = s.model AND v.version = s.version WHERE {}"
    )
    return [ModelFile(*row) for row in sql.rows_among(query, "s.id", session_ids)]


def catch_up(sql: Sql, live: Live, head: int) -> bool:
    """Replay the log up to its end, row `head`. False, moving nothing, if it is trimmed too far."""
    rows = between(sql, live.key, live.layout, live.seq + 1, head)
    if len(rows) != head - live.seq:
        return False
    live.stream.run(live.layout.values(rows), live.layout.times(rows))
    ((alert, live.tail),) = sql.rows("SELECT alert, tail FROM sessions WHERE key = ?", (live.key,))
    live.seq, live.alert = head, bool(alert)
    return True


def between(sql: Sql, key: int, layout: Layout, first: int, last: int) -> Rows:
    """Rows `first` to `last` of the log, less any at the start that have been trimmed."""
    blocks = sql.rows(
        "SELECT seq, data FROM steps WHERE session = ? AND seq >= ? AND seq <="
        " coalesce((SELECT min(seq) FROM steps WHERE session = ? AND seq >= ?), ?) ORDER BY seq",
        (key, first, key, last, last),
    )
    if not blocks or blocks[-1][0] < last:
        blocks += sql.rows("SELECT seq, tail FROM sessions WHERE key = ?", (key,))
    if any(len(data) % (8 * layout.width) for _, data in blocks):
        raise Damaged("The session's log is damaged. Reset it, or restore a backup.")
    rows = np.frombuffer(b"".join(data for _, data in blocks), "<f8").reshape(-1, layout.width)
    before = blocks[-1][0] - len(rows) if blocks else 0
    return rows[max(first - before - 1, 0) : max(last - before, 0)]


def save_snapshot(sql: Sql, key: int, seq: int, stream: Stream, history_rows: int) -> None:
    """Store the state, and trim the log that it makes needless down to the history."""
    sql.run(
        "INSERT INTO snapshots (session, seq, state) VALUES (?, ?, ?)"
        " ON CONFLICT (session) DO UPDATE SET seq = excluded.seq, state = excluded.state",
        (key, seq, stream.dump()),
    )
    sql.run("DELETE FROM steps WHERE session = ? AND seq < ?", (key, seq - history_rows))


def missing(session_id: str) -> NotFound:
    return NotFound(f"There is no session {quoted(session_id)}. POST /v1/sessions opens one.")
