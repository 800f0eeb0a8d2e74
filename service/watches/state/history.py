"""Past rows and their answers. They live in the database, in blocks that each cover one chunk."""

import time
from collections.abc import Iterable
from typing import Any

import cramjam
import numpy as np

from adesn.core.numeric.errors import FormatError
from adesn.core.state.fields import blank_record, flatten, load_records
from adesn.service.incidents import charts
from adesn.service.storage.database import Sql
from adesn.service.storage.formats import WATCH_HISTORY
from adesn.service.watches.rows.records import Records

# The forecast and band are those that the row was judged against. `serial` names the series.
ANSWER = ("y", "expected", "yhat", "lower", "upper", "score")
PAST = np.dtype(
    [
        ("serial", "i8"),
        ("index", "i8"),
        *[(name, "f8") for name in ANSWER],
        ("alert", "?"),
        ("reason", "u1"),
        ("severity", "u1"),
        ("muted", "?"),
    ]
)
BLANK_PAST = blank_record(PAST, ANSWER)
# A smaller block takes in the next, so that a slow watch's history is not thousands of crumbs.
SMALL_BLOCK_ROWS = 4_096
# A damaged block is a gap in the history, and nothing worse. Its reader is told why in this.
Lost = list[str]


def unanswered(count: int) -> Records:
    return np.repeat(BLANK_PAST, count)


def append(sql: Sql, watch: int, chunk: int, seq: int, rows: Records, lost: Lost) -> None:
    newest = sql.rows(
        "SELECT seq, size FROM watch_history WHERE watch = ? AND chunk = ?"
        " ORDER BY seq DESC LIMIT 1",
        (watch, chunk),
    )
    if newest and newest[0][1] < SMALL_BLOCK_ROWS:
        own, block = "watch_history WHERE watch = ? AND chunk = ? AND seq = ?", newest[0][0]
        [(data,)] = sql.rows(f"SELECT data FROM {own}", (watch, chunk, block))
        if len(earlier := _decode(data, lost)):
            sql.run(f"DELETE FROM {own}", (watch, chunk, block))
            rows = np.concatenate([earlier, rows])
    sql.run(
        "INSERT INTO watch_history (watch, chunk, seq, last_index, size, stored_at, data)"
        " VALUES (?, ?, ?, ?, ?, ?, ?)",
        (watch, chunk, seq, int(rows["index"].max()), len(rows), time.time(), _encode(rows)),
    )


def trim(sql: Sql, watch: int, chunk: int, indexes: Records, steps: int, step: float) -> None:
    """Keep `steps` of history, given each series' latest index.

    A series that lags behind the others keeps its blocks, but only for the history's length.
    """
    blocks = sql.rows(
        "DELETE FROM watch_history WHERE watch = ? AND chunk = ? AND last_index < ?"
        " AND (last_index < ? OR stored_at < ?) RETURNING data",
        (
            watch,
            chunk,
            int(indexes.max()) - steps if len(indexes) else 2**62,
            int(indexes.min()) - steps if len(indexes) else 2**62,
            time.time() - steps * step,
        ),
    )
    any_incident = "SELECT 1 FROM incidents WHERE watch = ? AND chunk = ? LIMIT 1"
    for (data,) in blocks if blocks and sql.rows(any_incident, (watch, chunk)) else ():
        if len(rows := _decode(data, [])):
            _keep_for_incidents(sql, watch, chunk, rows, step)


def _keep_for_incidents(sql: Sql, watch: int, chunk: int, rows: Records, step: float) -> None:
    first, last = int(rows["index"].min()), int(rows["index"].max())
    near = sql.rows(
        "SELECT id, serial, first_seq, peak_seq, last_seq FROM incidents"
        " WHERE watch = ? AND chunk = ? AND last_seq >= ? AND first_seq <= ?",
        (watch, chunk, first - charts.AFTER, last + charts.BEFORE),
    )
    for incident, serial, *edges in near:
        own = rows[rows["serial"] == serial][::-1]  # Of rows with one index, the last stands.
        own = own[np.unique(own["index"], return_index=True)[1]]
        charts.keep(sql, incident, charts.around(as_chart(own, step), *edges))


def as_chart(rows: Records, step: float) -> charts.Rows:
    chart = np.empty(len(rows), charts.CHART)
    chart["seq"], chart["time"], chart["value"] = rows["index"], rows["index"] * step, rows["y"]
    chart["expected"], chart["alert"] = rows["expected"], rows["alert"]
    return chart


def read(
    sql: Sql, watch: int, chunk: int, wanted: dict[int, range], lost: Lost, unsaved: bytes = b""
) -> dict[int, Records]:
    """For each serial, its rows with these indexes, oldest first."""
    blocks = sql.rows(
        "SELECT data FROM watch_history WHERE watch = ? AND chunk = ? AND last_index >= ?"
        " ORDER BY seq",
        (watch, chunk, min((each.start for each in wanted.values()), default=2**62)),
    )
    serials = list(wanted)
    parts = [_among(_decode(data, lost), serials) for (data,) in blocks]
    rows = np.concatenate([*parts, _among(np.frombuffer(unsaved, PAST), serials)])
    order = np.argsort(rows["serial"], kind="stable")
    ends = np.searchsorted(rows["serial"][order], np.add.outer([0, 1], serials))
    found = {}
    for serial, start, end in zip(serials, *ends, strict=True):
        # Where a clock was set back, the row that was written last stands.
        own = rows.take(order[start:end][::-1])
        indexes, last = np.unique(own["index"], return_index=True)
        within = (indexes >= wanted[serial].start) & (indexes < wanted[serial].stop)
        found[serial] = own.take(last[within])
    return found


def latest(one: Any, steps: int) -> range:
    """The indexes of a series' latest steps."""
    return range(int(one["index"]) - steps + 1, int(one["index"]) + 1)


def _among(rows: Records, serials: Iterable[int]) -> Records:
    return rows.compress(np.isin(rows["serial"], list(serials)))


def _encode(rows: Records) -> bytes:
    """A series after another and a column after another, which is what compresses."""
    order = np.argsort(rows["serial"], kind="stable")
    columns = {name: column[order] for name, column in flatten({"rows": rows}).items()}
    return bytes(cramjam.zstd.compress(WATCH_HISTORY.dump(columns), level=1))


def _decode(data: bytes, lost: Lost) -> Records:
    try:
        columns = WATCH_HISTORY.load(bytes(cramjam.zstd.decompress(data)))
        return load_records(columns, "rows", BLANK_PAST)
    except (cramjam.DecompressionError, FormatError) as error:
        lost.append(str(error))
        return unanswered(0)
