"""A session on disk: a snapshot of its state, and a log of rows with their answers.

The log's newest rows, its *tail*, sit in the session's own record, and move to the `steps` table in
blocks. A step then changes one record, and the records of many sessions share a page of the
database.
"""

import math
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import orjson

from adesn.core import FormatError, Stream, StreamOptions
from adesn.core.numeric.memory import Floats
from adesn.service.base.errors import Damaged, NotFound, quoted
from adesn.service.models.store import ModelFile, Models
from adesn.service.sessions.form import RowForm
from adesn.service.sessions.schemas import Start
from adesn.service.storage.database import Sql


@dataclass(slots=True)
class Live:
    """A session's state in memory, as of row `seq`."""

    key: int
    lineage: int
    seq: int
    stream: Stream
    form: RowForm
    start: Start
    alert: bool = False
    tail: bytes = b""  # not sealed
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
    live = Live(key, lineage, seq or 0, stream, RowForm(model), start)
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
    rows = between(sql, live.key, live.form, live.seq + 1, head)
    if len(rows) != head - live.seq:
        return False
    live.stream.run(live.form.values(rows), live.form.times(rows))
    ((alert, tail),) = sql.rows("SELECT alert, tail FROM sessions WHERE key = ?", (live.key,))
    live.seq, live.alert, live.tail = head, bool(alert), bytes(live.form.unseal(tail))
    return True


def between(sql: Sql, key: int, form: RowForm, first: int, last: int) -> Floats:
    """Rows `first` to `last` of the log, less any at the start that have been trimmed."""
    blocks = sql.rows(
        "SELECT seq, data FROM steps WHERE session = ? AND seq >= ? AND seq <="
        " coalesce((SELECT min(seq) FROM steps WHERE session = ? AND seq >= ?), ?) ORDER BY seq",
        (key, first, key, last, last),
    )
    if not blocks or blocks[-1][0] < last:
        blocks += sql.rows("SELECT seq, tail FROM sessions WHERE key = ?", (key,))
    bodies = [form.unseal(data) for _, data in blocks]
    if blocks and sum(map(len, bodies[1:])) != (blocks[-1][0] - blocks[0][0]) * 8 * form.width:
        raise Damaged("The session's log has lost rows. Reset it, or restore a backup.")
    rows = np.frombuffer(b"".join(bodies), "<f8").reshape(-1, form.width)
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


def new_lineage() -> int:
    return secrets.randbits(63)
