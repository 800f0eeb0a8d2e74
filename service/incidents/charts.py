"""The rows around an incident: read from its source's history, and copied as that is trimmed."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adesn.core.state.fields import blank_record, flatten, load_records
from adesn.service.base.clock import moments
from adesn.service.storage.database import Sql
from adesn.service.storage.formats import INCIDENT_ROWS

Rows = NDArray[Any]

CHART = np.dtype(
    [("seq", "i8"), ("time", "f8"), ("value", "f8"), ("expected", "f8"), ("alert", "?")]
)
# Rows that are kept: before and after its first, around its peak, and before and after its last.
BEFORE, OPENING, AROUND, CLOSING, AFTER = 120, 720, 60, 120, 60


def around(rows: Rows, first: int, peak: int, last: int) -> Rows:
    seq = rows["seq"]
    near = (seq < first + OPENING) | (np.abs(seq - peak) <= AROUND) | (seq > last - CLOSING)
    return rows.compress(near & (seq >= first - BEFORE) & (seq <= last + AFTER))


def keep(sql: Sql, incident: str, rows: Rows) -> None:
    if len(rows):
        sql.run(
            "INSERT INTO incident_rows (incident, first_seq, data) VALUES (?, ?, ?)"
            " ON CONFLICT DO NOTHING",
            (incident, int(rows["seq"][0]), INCIDENT_ROWS.dump(flatten({"rows": rows}))),
        )


def kept(sql: Sql, incident: str) -> list[Rows]:
    blank = blank_record(CHART, ("time", "value", "expected"))
    found = sql.rows("SELECT data FROM incident_rows WHERE incident = ?", (incident,))
    return [load_records(INCIDENT_ROWS.load(data), "rows", blank) for (data,) in found]


def as_chart(pieces: Iterable[Rows]) -> dict[str, Any]:
    rows = np.concatenate(list(pieces))
    rows = rows[np.unique(rows["seq"], return_index=True)[1]]
    columns = {name: rows[name].copy() for name in ("value", "expected", "alert")}
    return {"time": moments(rows["time"].copy()), **columns}
