"""Incidents: unbroken runs of rows that alert."""

from collections.abc import Iterator

from adesn.core import Column, Step
from adesn.core.engine.replies import true_runs
from adesn.service.sessions.journal import Live, Rows
from adesn.service.storage.database import Sql

Run = list[list[float]]


def alerting_runs(answers: Rows) -> Iterator[tuple[int, Run]]:
    """Each run of answers that alert, after the number of answers before it."""
    for begin, end in true_runs(answers[:, Column.ALERT] != 0).tolist():
        yield begin, answers[begin:end].tolist()


def record_run(sql: Sql, live: Live, after: int, run: Run, keep: int) -> None:
    """Open or extend an incident, with a run that begins `after` rows past `live.seq`."""
    before = live.seq + after
    peak = max(0.0, *(answer[Column.SCORE] for answer in run))  # NaN is never the greater.
    last_seq, last_time = before + len(run), Step(run[-1]).time
    if after == 0 and live.alert:
        sql.run(
            "UPDATE incidents SET last_seq = ?, last_time = ?,"
            " peak_score = CASE WHEN peak_score < ? THEN ? ELSE peak_score END"
            " WHERE session = ? AND last_seq = ?",
            (last_seq, last_time, peak, peak, live.key, before),
        )
        return
    first = Step(run[0])
    sql.run(
        "INSERT INTO incidents (session, first_seq, last_seq, first_time, last_time,"
        " peak_score, reason) VALUES (?, ?, ?, ?, ?, ?, ?)",
        (live.key, before + 1, last_seq, first.time, last_time, peak, first.reason),
    )
    sql.run(
        "DELETE FROM incidents WHERE session = ? AND first_seq <= (SELECT first_seq"
        " FROM incidents WHERE session = ? ORDER BY first_seq DESC LIMIT 1 OFFSET ?)",
        (live.key, live.key, keep),
    )
