"""A session's part in the incident store. Its incidents are written with their rows."""

import time
from collections.abc import Iterator, Sequence

import numpy as np
import orjson
import sqlalchemy as sa
from numpy.typing import NDArray

from adesn.core import Column
from adesn.core.engine.replies import reply_type
from adesn.core.numeric.memory import Floats
from adesn.service.base.limits import Limits
from adesn.service.incidents import charts, writing
from adesn.service.incidents.mutes import Rule, covered, matching
from adesn.service.incidents.runs import RUN, follow
from adesn.service.incidents.schemas import Verdict
from adesn.service.incidents.store import note_feedback
from adesn.service.incidents.windows import Window
from adesn.service.incidents.writing import Entry, Subject
from adesn.service.metrics.labels import NAME, metric_name
from adesn.service.models.store import Models
from adesn.service.sessions import journal
from adesn.service.sessions.journal import Live
from adesn.service.storage.database import Database, Sql
from adesn.service.storage.tables import new_id


def windows_of(live: Live, rules: Sequence[Rule]) -> list[Window]:
    """A mute of any of its targets mutes the whole session."""
    if live.mutes[0] is not rules:
        labels = ({NAME: metric_name(name), **live.labels} for name in live.form.targets)
        live.mutes = rules, matching(rules, *labels)
    return live.mutes[1]


def muted_rows(live: Live, windows: list[Window], times: Floats) -> NDArray[np.bool_]:
    """A row that has no time is muted by the clock, or by the time that it is taken to have."""
    untimed = np.isnan(times)
    taken = live.stream.last_time + (live.form.step or np.nan) * np.arange(1, len(times) + 1)
    by_clock = untimed & covered(windows, [time.time()])
    return np.asarray(by_clock | covered(windows, np.where(untimed, taken, times)))


def advance_incidents(sql: Sql, live: Live, answers: Floats) -> Iterator[Entry]:
    """The incidents that these answers change. They are for the rows after `live.seq`."""
    targets = live.form.targets
    if live.alert and not live.incident:
        live.incident = writing.latest_run(sql, "session = ? AND open", (live.key,), targets)
    incident, alerts = live.incident, answers[:, Column.ALERT]
    runs = np.zeros(2 + np.count_nonzero(alerts[1:] > alerts[:-1]), RUN)
    if incident:
        runs[0] = incident[1]
    replies = np.ascontiguousarray(answers).view(reply_type(len(targets))).ravel()
    ended, live.incident = follow(runs, replies, live.seq + 1), None
    for at in range(ended + bool(alerts[-1])):
        name = incident[0] if incident and not at else new_id("inc")
        yield Entry(name, _subject(live, runs[at]["first"]["target"]), runs[at].item(), at == ended)
        live.incident = (name, runs[at]) if at == ended else None


def trim(sql: Sql, session: int, keep: int) -> None:
    sql.run(
        "DELETE FROM incidents WHERE session = ? AND last_seq <= (SELECT last_seq"
        " FROM incidents WHERE session = ? ORDER BY last_seq DESC LIMIT 1 OFFSET ?)",
        (session, session, keep),
    )


def _subject(live: Live, target: int) -> Subject:
    labels = orjson.dumps({NAME: metric_name(live.form.targets[target]), **live.labels}).decode()
    kin = f"{live.labels['model']} {target}/"
    return Subject(live.key, None, live.id, None, None, None, 0, labels, live.form.targets, kin)


class SessionIncidents:
    def __init__(self, database: Database, models: Models, limits: Limits) -> None:
        self._database = database
        self._models = models
        self._limits = limits

    def rows(self, record: sa.RowMapping) -> charts.Rows:
        with self._database.read() as connection:
            sql = Sql.within(connection)
            live = journal.load(sql, self._models, record["source"], self._limits.history_rows)
            last = min(record["last_seq"] + charts.AFTER, live.seq)
            rows = journal.between(
                sql, live.key, live.form, record["first_seq"] - charts.BEFORE, last
            )
        return live.form.chart(rows, last, record["peak_target"])

    def give_feedback(self, record: sa.RowMapping, verdict: Verdict) -> None:
        """The stream is changed and saved, so no replay has to know of it."""
        with self._database.write() as connection:
            sql, history = Sql.within(connection), self._limits.history_rows
            sql.rows(f"SELECT 1 FROM sessions WHERE key = ?{sql.for_update}", (record["session"],))
            live = journal.load(sql, self._models, record["source"], history)
            if not note_feedback(sql, record["id"], verdict):
                return
            [(is_open,)] = sql.rows("SELECT open FROM incidents WHERE id = ?", (record["id"],))
            target, value, expected = (record[f"peak_{n}"] for n in ("target", "value", "expected"))
            live.stream.feedback(verdict, target, value, expected, bool(is_open))
            journal.save_snapshot(sql, live, history)
            alert = bool(live.stream.latest().alert[0])
            sql.run(
                "UPDATE sessions SET lineage = ?, former_version = NULL, alert = ? WHERE key = ?",
                (journal.new_lineage(), alert, live.key),
            )
            if not alert:
                change = "UPDATE incidents SET open = ?, updated_at = ? WHERE session = ? AND open"
                sql.run(change, (False, time.time(), live.key))
