"""A session's incidents. They are stored as its rows arrive, and outlast its log."""

from collections.abc import Iterator

import sqlalchemy as sa

from adesn.core import Column, Step
from adesn.core.engine.replies import true_runs
from adesn.core.numeric.memory import Floats
from adesn.service.base.clock import moment
from adesn.service.base.schemas import Page, Paging
from adesn.service.incidents.schemas import Incident
from adesn.service.incidents.tables import incidents
from adesn.service.storage.database import Sql

Answers = list[list[float]]


def alerting_runs(answers: Floats) -> Iterator[tuple[int, Answers]]:
    """Each run of answers that alert, after the number of answers before it."""
    for begin, end in true_runs(answers[:, Column.ALERT] != 0).tolist():
        yield begin, answers[begin:end].tolist()


def store_run(sql: Sql, session: int, before: int, run: Answers, extends: bool, keep: int) -> None:
    """Open an incident with a run that follows row `before`, or extend the one that ends there."""
    peak = max(0.0, *(answer[Column.SCORE] for answer in run))  # NaN is never the greater.
    last_seq, last_time = before + len(run), Step(run[-1]).time
    if extends:
        sql.run(
            "UPDATE incidents SET last_seq = ?, last_time = ?,"
            " peak_score = CASE WHEN peak_score < ? THEN ? ELSE peak_score END"
            " WHERE session = ? AND last_seq = ?",
            (last_seq, last_time, peak, peak, session, before),
        )
        return
    first = Step(run[0])
    sql.run(
        "INSERT INTO incidents (session, first_seq, last_seq, first_time, last_time,"
        " peak_score, reason) VALUES (?, ?, ?, ?, ?, ?, ?)",
        (session, before + 1, last_seq, first.time, last_time, peak, first.reason),
    )
    sql.run(
        "DELETE FROM incidents WHERE session = ? AND first_seq <= (SELECT first_seq"
        " FROM incidents WHERE session = ? ORDER BY first_seq DESC LIMIT 1 OFFSET ?)",
        (session, session, keep),
    )


def page_incidents(
    connection: sa.Connection, session: int, seq: int, paging: Paging
) -> Page[Incident]:
    """Newest first. `seq` is the session's last row."""

    def build(record: sa.RowMapping) -> Incident:
        times = {name: moment(record[name]) for name in ("first_time", "last_time")}
        return Incident.model_validate({**record, **times, "ongoing": record["last_seq"] == seq})

    query = incidents.select().where(incidents.c.session == session)
    return paging.page(connection, query.order_by(incidents.c.first_seq.desc()), build)
