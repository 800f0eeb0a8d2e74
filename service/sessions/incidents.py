"""Incidents: unbroken runs of rows that alert."""

import math

import numpy as np

from adesn.core import REASONS, Column
from adesn.service.sessions.journal import Live, Rows
from adesn.service.storage.database import Sql


def record_incidents(sql: Sql, live: Live, answers: Rows, keep: int) -> None:
    """Note the alerts among the answers to the rows that follow `live.seq`."""
    edges = np.flatnonzero(np.diff(answers[:, Column.ALERT], prepend=0, append=0))
    for begin, end in edges.reshape(-1, 2).tolist():
        run = answers[begin:end]
        peak = float(np.fmax.reduce(run[:, Column.SCORE], initial=0))
        first_time, last_time = (_or_none(run[at, Column.TIME]) for at in (0, -1))
        if begin == 0 and live.alert:
            sql.run(
                "UPDATE incidents SET last_seq = ?, last_time = ?,"
                " peak_score = CASE WHEN peak_score < ? THEN ? ELSE peak_score END"
                " WHERE session = ? AND last_seq = ?",
                (live.seq + end, last_time, peak, peak, live.key, live.seq),
            )
            continue
        reason = REASONS[int(run[0, Column.REASON])]
        sql.run(
            "INSERT INTO incidents (session, first_seq, last_seq, first_time, last_time,"
            " peak_score, reason) VALUES (?, ?, ?, ?, ?, ?, ?)",
            (live.key, live.seq + begin + 1, live.seq + end, first_time, last_time, peak, reason),
        )
        sql.run(
            "DELETE FROM incidents WHERE session = ? AND first_seq <= (SELECT first_seq"
            " FROM incidents WHERE session = ? ORDER BY first_seq DESC LIMIT 1 OFFSET ?)",
            (live.key, live.key, keep),
        )


def _or_none(time: float) -> float | None:
    return None if math.isnan(time) else float(time)
