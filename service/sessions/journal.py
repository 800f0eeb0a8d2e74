"""A session on disk: a snapshot of its state, and a log of rows with their answers.

The log's newest rows, its *tail*, sit in the session's own record, and move to the `steps` table in
blocks. A step then changes one record, and the records of many sessions share a page of the
database.
"""

import math
import secrets
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from adesn.core import Column, FormatError, Model, Stream, StreamOptions
from adesn.core.numeric.memory import Floats
from adesn.service.base.errors import Damaged, NotFound, quoted
from adesn.service.incidents import charts
from adesn.service.incidents.windows import Window
from adesn.service.metrics.labels import Labels
from adesn.service.models.store import ModelFile, Models
from adesn.service.sessions.form import RowForm
from adesn.service.sessions.lateness import LateRun
from adesn.service.sessions.schemas import Start
from adesn.service.storage.database import Sql

_CHAIN = 2**32 - 1  # the bits of a lineage that are a checksum


@dataclass(slots=True)
class Live:
    """A session's state in memory, as of row `seq`."""

    key: int
    lineage: int
    seq: int
    stream: Stream
    form: RowForm
    start: Start
    id: str
    labels: Labels  # What a selector sees of it, but for its targets' names.
    alert: bool = False
    tail: bytes = b""  # not sealed
    late: LateRun | None = None
    incident: tuple[str, Any] | None = None  # The open one's id and RUN, once they have been read.
    mutes: tuple[object, list[Window]] = (None, [])  # The rules, and the windows that concern it.
    # Whether this state was handed over from a former version, and is not yet stored.
    unsettled: bool = False
    checked: object = None
    used_at: float = math.nan


def load(sql: Sql, models: Models, session_id: str, history_rows: int) -> Live:
    """Rebuild a session: its snapshot, or its model's start, and then the log."""
    found = sql.rows(
        "SELECT s.key, s.lineage, s.seq, s.start, s.options, s.model, s.export,"
        " s.former_version, v.file, v.sha256, f.file, f.sha256, n.seq, n.state FROM sessions s"
        " JOIN versions v ON v.model = s.model AND v.version = s.version"
        " LEFT JOIN versions f ON f.model = s.model AND f.version = s.former_version"
        " LEFT JOIN snapshots n ON n.session = s.key WHERE s.id = ?",
        (session_id,),
    )
    if not found:
        raise missing(session_id)
    key, lineage, head, start, stored, name, export, former, *files, seq, state = found[0]
    options = StreamOptions(**sql.json(stored))
    labels = {**(sql.json(export) or {}), "model": name, "session": session_id}

    def replayed(model: Model) -> Stream:
        try:
            stream = model.stream(start, options) if state is None else model.restore(state)
        except FormatError as error:
            raise Damaged(f"The session's state cannot be opened. {error} Reset it.") from error
        rows = between(sql, key, form, (seq or 0) + 1, head)
        if len(rows) != head - (seq or 0):
            raise Damaged("The session's log has lost rows. Reset it, or restore a backup.")
        form.replay(stream, rows)
        return stream

    model = models.load(ModelFile(*files[:2]))
    form = RowForm(model)
    if former is None:
        stream = replayed(model)
    else:
        rows = between(sql, key, form, head - history_rows + 1, head)
        values, times = form.values(rows), form.answers(rows)[:, Column.TIME]
        # Promoting a sound version is the way out from a damaged one, so it must not fail.
        old = None
        with suppress(Damaged):
            old = files[2] and replayed(models.load(ModelFile(*files[2:])))
        stream = model.take_over(old, values, times) if old else model.stream("cold", options)
        if not old:
            stream.run(values, times, trusted=True)
    live = Live(
        key, lineage, head, stream, form, start, session_id, labels, unsettled=former is not None
    )
    _read_tail(sql, live)
    return live


def settle(sql: Sql, live: Live, history_rows: int) -> None:
    """Store a state that a promotion has handed over. The session's record must be locked."""
    if live.unsettled:
        save_snapshot(sql, live, history_rows)
        sql.run("UPDATE sessions SET former_version = NULL WHERE key = ?", (live.key,))
        live.unsettled = False


def model_files(sql: Sql, session_ids: Sequence[str]) -> list[ModelFile]:
    query = (
        "SELECT DISTINCT v.file, v.sha256 FROM sessions s JOIN versions v"
        " ON v.model = s.model AND v.version IN (s.version, s.former_version) WHERE {}"
    )
    return [ModelFile(*row) for row in sql.rows_among(query, "s.id", session_ids)]


def catch_up(sql: Sql, live: Live, lineage: int, head: int) -> bool:
    """Replay the log up to its end. False, moving nothing, if that does not go on from `live`."""
    if head <= live.seq or (lineage ^ live.lineage) > _CHAIN:
        return (lineage, head) == (live.lineage, live.seq)
    rows = between(sql, live.key, live.form, live.seq + 1, head)
    if len(rows) != head - live.seq or extend(live.lineage, rows.tobytes()) != lineage:
        return False
    live.form.replay(live.stream, rows)
    live.seq, live.lineage, live.late, live.incident = head, lineage, None, None
    _read_tail(sql, live)
    return True


def _read_tail(sql: Sql, live: Live) -> None:
    ((alert, tail),) = sql.rows("SELECT alert, tail FROM sessions WHERE key = ?", (live.key,))
    live.alert, live.tail = bool(alert), bytes(live.form.unseal(tail))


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


def save_snapshot(sql: Sql, live: Live, history_rows: int) -> None:
    """Store the state, and trim the log that it makes needless down to the history."""
    key, first_kept = live.key, live.seq - history_rows
    sql.run(
        "INSERT INTO snapshots (session, seq, state) VALUES (?, ?, ?)"
        " ON CONFLICT (session) DO UPDATE SET seq = excluded.seq, state = excluded.state",
        (key, live.seq, live.stream.dump()),
    )
    trim = "DELETE FROM steps WHERE session = ? AND seq < ? RETURNING seq, data"
    if blocks := sorted(sql.rows(trim, (key, first_kept))) if first_kept > 0 else ():
        with suppress(Damaged):
            _keep_for_incidents(sql, live, blocks)


def _keep_for_incidents(sql: Sql, live: Live, blocks: Sequence[tuple[Any, ...]]) -> None:
    form, last = live.form, blocks[-1][0]
    first = blocks[0][0] - len(form.unseal(blocks[0][1])) // (8 * form.width)
    near = sql.rows(
        "SELECT id, peak_target, first_seq, peak_seq, last_seq FROM incidents"
        " WHERE session = ? AND last_seq >= ? AND first_seq <= ?",
        (live.key, first - charts.AFTER, last + charts.BEFORE),
    )
    bodies = b"".join(form.unseal(data) for _, data in blocks) if near else b""
    rows = np.frombuffer(bodies, "<f8").reshape(-1, form.width)
    for incident, target, *edges in near:
        start = max(edges[0] - charts.BEFORE - (last - len(rows)) - 1, 0)
        end = min(edges[-1] + charts.AFTER - (last - len(rows)), len(rows))
        chart = form.chart(rows[start:end], last - len(rows) + end, target)
        charts.keep(sql, incident, charts.around(chart, *edges))


def missing(session_id: str) -> NotFound:
    return NotFound(f"There is no session {quoted(session_id)}. POST /v1/sessions opens one.")


def new_lineage() -> int:
    return secrets.randbits(63)


def extend(lineage: int, rows: bytes) -> int:
    """The lineage after some logged rows, however they were grouped."""
    return lineage & ~_CHAIN | zlib.crc32(rows, lineage & _CHAIN)
