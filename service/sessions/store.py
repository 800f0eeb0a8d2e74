"""Everything done to a session other than stepping it. All of it works from the database alone."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import sqlalchemy as sa

from adesn.service.base.errors import Conflict, quoted
from adesn.service.base.limits import Limits
from adesn.service.base.schemas import Page
from adesn.service.incidents.tables import incidents
from adesn.service.models.store import Models, file_of, find_model, find_version
from adesn.service.sessions import journal
from adesn.service.sessions.answers import many_answers, one_answer
from adesn.service.sessions.journal import Live
from adesn.service.sessions.schemas import (
    Session,
    SessionRequest,
    SessionsQuery,
    SessionSummary,
    Start,
)
from adesn.service.sessions.tables import sessions, snapshots, steps
from adesn.service.storage.database import Database, Sql
from adesn.service.storage.tables import new_id


class Sessions:
    def __init__(self, database: Database, models: Models, limits: Limits) -> None:
        self._database = database
        self._models = models
        self._limits = limits

    def create(self, request: SessionRequest) -> Session:
        self._models.load(self._models.file(request.model, request.version)[1])  # before any lock
        session_id = request.id or new_id("session")
        try:
            with self._database.write() as connection:
                # Or a promotion could pass this session by.
                find_model(connection, request.model, lock="share")
                version = find_version(connection, request.model, request.version)
                record = {
                    "id": session_id,
                    "model": request.model,
                    "version": version["version"],
                    "pinned": request.version is not None,
                    "options": request.over(self._models.load(file_of(version)).spec).model_dump(),
                    "export": request.export,
                    "created_at": time.time(),
                    **_fresh(request.start),
                }
                self._refuse_if_full(connection)
                connection.execute(sessions.insert(), record)
                return self._describe(connection, session_id)
        except sa.exc.IntegrityError:
            why = f"A session {quoted(session_id)} exists. Use it, reset it, or choose another id."
            raise Conflict(why) from None

    def get(self, session_id: str) -> Session:
        with self._database.read() as connection:
            return self._describe(connection, session_id)

    def state(self, session_id: str) -> Live:
        """A private copy of the session's state."""
        with self._database.read() as connection:
            return self._load(connection, session_id)

    def page(self, query: SessionsQuery) -> Page[SessionSummary]:
        chosen = sessions.select().filter_by(
            **query.model_dump(include={"model"}, exclude_none=True)
        )
        if query.order == "anomaly":
            score = sessions.c.anomaly_score.desc().nulls_last()
            chosen = chosen.order_by(sessions.c.alert.desc(), score)
        with self._database.read() as connection:
            return query.page(
                connection, chosen.order_by(sessions.c.id), SessionSummary.model_validate
            )

    def count(self) -> int:
        with self._database.read() as connection:
            return _count(connection)

    def history(self, session_id: str, limit: int) -> dict[str, Any]:
        with self._database.read() as connection:
            live = self._load(connection, session_id)
            form, sql = live.form, Sql.within(connection)
            rows = journal.between(sql, live.key, form, live.seq - limit, live.seq)
        answers, rows = form.complete(rows)[-limit:], rows[-limit:]
        seqs = np.arange(live.seq - len(rows), live.seq) + 1
        values = dict(zip(form.columns, np.ascontiguousarray(form.values(rows).T), strict=True))
        return {**many_answers(form.targets, seqs, answers), "values": values}

    def key(self, session_id: str) -> int:
        with self._database.read() as connection:
            return int(_find(connection, session_id)["key"])

    def reset(self, session_id: str, start: Start | None) -> Session:
        with self._locked(session_id) as (connection, record):
            for table in (steps, snapshots, incidents):
                connection.execute(table.delete().where(table.c.session == record["key"]))
            change = sessions.update().where(sessions.c.key == record["key"])
            connection.execute(change.values(_fresh(start or record["start"])))
            return self._describe(connection, session_id)

    def delete(self, session_id: str) -> None:
        with self._locked(session_id) as (connection, record):
            connection.execute(sessions.delete().where(sessions.c.key == record["key"]))

    @contextmanager
    def _locked(self, session_id: str) -> Iterator[tuple[sa.Connection, sa.RowMapping]]:
        with self._database.write() as connection:
            yield connection, _find(connection, session_id, lock=True)

    def _load(self, connection: sa.Connection, session_id: str) -> Live:
        sql = Sql.within(connection)
        return journal.load(sql, self._models, session_id, self._limits.history_rows)

    def _describe(self, connection: sa.Connection, session_id: str) -> Session:
        record = _find(connection, session_id)
        live = self._load(connection, session_id)
        latest = one_answer(live.form.targets, live.seq, live.stream.latest().table[0].tolist())
        recent_error = live.stream.recent_error()
        return Session.model_validate({**latest, **record, "recent_error": recent_error})

    def _refuse_if_full(self, connection: sa.Connection) -> None:
        # The span of the keys bounds the count, and costs nothing however many there are.
        most = self._limits.sessions
        span = "SELECT (SELECT max(key) FROM sessions) - (SELECT min(key) FROM sessions) + 1"
        if (connection.exec_driver_sql(span).scalar() or 0) >= most and _count(connection) >= most:
            raise Conflict(f"The server is at its limit of {most:,} sessions. Delete some.")


def _fresh(start: Start) -> dict[str, Any]:
    empty = {"seq": 0, "stepped_at": None, "anomaly_score": None, "alert": False, "tail": b""}
    return {"start": start, "lineage": journal.new_lineage(), "former_version": None, **empty}


def _count(connection: sa.Connection) -> int:
    return connection.execute(sa.select(sa.func.count()).select_from(sessions)).scalar_one()


def _find(connection: sa.Connection, session_id: str, lock: bool = False) -> sa.RowMapping:
    query = sessions.select().where(sessions.c.id == session_id)
    record = connection.execute(query.with_for_update() if lock else query).mappings().first()
    if record is None:
        raise journal.missing(session_id)
    return record
