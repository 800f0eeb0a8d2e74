"""Runs into the store, within the transaction of whoever holds their session or watch."""

import time
from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np
import orjson

from adesn.service.incidents.mutes import Rule, is_muted
from adesn.service.incidents.runs import MOMENT, MOMENTS, RUN
from adesn.service.storage.database import Sql

_FIELDS = MOMENT.names or ()
_RUN = [*(RUN.names or ())[:3], *(f"{when}_{name}" for when in MOMENTS for name in _FIELDS)]
_CHANGING = ["open", "muted", "updated_at", *_RUN]
_FIXED = [
    "id",
    "began",
    "session",
    "watch",
    "source",
    "series",
    "chunk",
    "serial",
    "siblings",
    "labels",
]
_UPSERT = (
    f"INSERT INTO incidents ({', '.join(_FIXED + _CHANGING)})"
    f" VALUES ({', '.join('?' * len(_FIXED + _CHANGING))}) ON CONFLICT (id) DO UPDATE SET "
    + ", ".join(f"{name} = excluded.{name}" for name in _CHANGING)
)
_NOTE = "INSERT INTO incident_notes (incident, kin) VALUES (?, ?) ON CONFLICT DO NOTHING"


class Subject(NamedTuple):
    """A session or a watched series."""

    session: int | None
    watch: int | None
    source: str
    series: str | None
    chunk: int | None
    serial: int | None
    siblings: int
    labels: str
    targets: Sequence[str]
    kin: str  # Its metric within its watch or model, a slash, and which of that metric's kin it is.


class Entry(NamedTuple):
    id: str
    subject: Subject
    run: tuple[Any, ...]  # A RUN, as `item` gives it.
    is_open: bool


def series_incident_id(watch: int, chunk: int, serial: int, first_index: int) -> str:
    """The same on every replica, and at every replay. A serial is unique only within its chunk."""
    identity = b"%d %d %d %d" % (watch, chunk, serial, first_index)
    return "inc_" + blake2b(identity, digest_size=10).hexdigest()


def write(sql: Sql, entries: Iterable[Entry], rules: Sequence[Rule]) -> None:
    now, records, notes = time.time(), [], []
    for incident, subject, (*whole, first, peak, last), is_open in entries:
        figures = whole
        for *numbers, target, reason in (first, peak, last):
            figures += [*numbers, subject.targets[target], reason]
        figures = [None if each != each else each for each in figures]
        began, times = first[1] if first[1] == first[1] else now, (whole[2], last[1])
        muted = bool(rules) and is_muted(rules, orjson.loads(subject.labels), is_open, times)
        records.append((incident, began, *subject[:-2], is_open, muted, now, *figures))
        notes.append((incident, f"{subject.kin} {'up' if first[2] > first[3] else 'down'}"))
    if records:
        sql.run_many(_UPSERT, records)
        sql.run_many(_NOTE, notes)


def latest_run(
    sql: Sql, where: str, values: Sequence[Any], targets: Sequence[str]
) -> tuple[str, Any] | None:
    """The id and RUN of the latest incident that passes a test, if there is one."""
    query = (
        f"SELECT id, {', '.join(_RUN)} FROM incidents WHERE {where} ORDER BY last_seq DESC LIMIT 1"
    )
    for incident, *figures in sql.rows(query, values):
        figures = [np.nan if each is None else each for each in figures]
        moments = []
        for at in range(3, len(figures), len(_FIELDS)):
            *numbers, target, reason = figures[at : at + len(_FIELDS)]
            moments.append((*numbers, targets.index(target) if target in targets else 0, reason))
        return incident, np.array((*figures[:3], *moments), RUN)
    return None
