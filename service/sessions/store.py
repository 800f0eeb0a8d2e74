"""Everything done to a session other than stepping it. All of it works from the database alone."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import sqlalchemy as sa

from adesn.core import Column, Model, StreamOptions
from adesn.service.clock import moment
from adesn.service.errors import Conflict, Damaged, quoted
from adesn.service.limits import Limits
from adesn.service.models.store import Models
from adesn.service.schemas import Page, Paging
from adesn.service.sessions import journal
from adesn.service.sessions.answers import many_answers, one_answer
from adesn.service.sessions.journal import Layout, Live
from adesn.service.sessions.schemas import (
    Incident,
    Session,
    SessionRequest,
    SessionsQuery,
    SessionSummary,
    Start,
)
from adesn.service.sessions.tables import incidents, sessions, snapshots, steps
from adesn.service.storage.database import Database, Sql
from adesn.service.storage.tables import new_id

MOVED_TOGETHER = 20


class Sessions:
    def __init__(self, database: Database, models: Models, limits: Limits) -> None:
        self._database = database
        self._models = models
        self._limits = limits

    def create(self, request: SessionRequest) -> Session:
        version, file = self._models.file(request.model, request.version)
        session_id = request.id or new_id("session")
        record = {
            "id": session_id,
            "model": request.model,
            "version": version,
            "pinned": request.version is not None,
            "options": request.over(self._models.load(file).spec).model_dump(),
            "export": request.export,
            "created_at": time.time(),
            **_fresh(request.start),
        }
        try:
            with self._database.write() as connection:
                self._refuse_if_full(connection)
                connection.execute(sessions.insert(), record)
                return self._describe(connection, session_id)
        except sa.exc.IntegrityError:
            self._models.file(request.model, version)  # Raises if the model was just deleted.
            why = f"A session {quoted(session_id)} exists. Use it, reset it, or choose another id."
            raise Conflict(why) from None

    def get(self, session_id: str) -> Session:
        with self._database.read() as connection:
            return self._describe(connection, session_id)

    def state(self, session_id: str) -> Live:
        """A private copy of the session's state."""
        with self._database.read() as connection:
            return journal.load(Sql.within(connection), self._models, session_id)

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
            sql = Sql.within(connection)
            live = journal.load(sql, self._models, session_id)
            layout = live.layout
            rows = journal.between(sql, live.key, layout, live.seq - limit + 1, live.seq)
        seqs = np.arange(live.seq - len(rows), live.seq) + 1
        values = dict(zip(layout.columns, np.ascontiguousarray(layout.values(rows).T), strict=True))
        return {**many_answers(layout.targets, seqs, layout.answers(rows)), "values": values}

    def incidents(self, session_id: str, paging: Paging) -> Page[Incident]:
        with self._database.read() as connection:
            record = _find(connection, session_id)

            def build(row: sa.RowMapping) -> Incident:
                times = {name: moment(row[name]) for name in ("first_time", "last_time")}
                ongoing = row["last_seq"] == record["seq"]
                return Incident.model_validate({**row, **times, "ongoing": ongoing})

            query = incidents.select().where(incidents.c.session == record["key"])
            return paging.page(connection, query.order_by(incidents.c.first_seq.desc()), build)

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

    def move_all(self, name: str, version: int, model: Model) -> int:
        """Move a model's unpinned sessions to a version, a few at a time so that steps go on."""
        others = sessions.select().where(
            sessions.c.model == name, sessions.c.version != version, ~sessions.c.pinned
        )
        with self._database.read() as connection:
            keys = sorted(connection.scalars(others.with_only_columns(sessions.c.key)))
        moved = 0
        for at in range(0, len(keys), MOVED_TOGETHER):
            some = others.where(sessions.c.key.in_(keys[at : at + MOVED_TOGETHER]))
            with self._database.write() as connection:
                locked = connection.execute(some.order_by(sessions.c.key).with_for_update())
                for record in locked.mappings().all():
                    if record["seq"]:
                        self._hand_over(Sql.within(connection), record, model)
                    change = sessions.update().where(sessions.c.key == record["key"])
                    connection.execute(change.values(version=version, lineage=_lineage()))
                    moved += 1
            time.sleep(0.002)  # SQLite's lock has no queue, so waiting steps need a gap.
        return moved

    def _hand_over(self, sql: Sql, record: sa.RowMapping, model: Model) -> None:
        key, seq, history = record["key"], record["seq"], self._limits.history_rows
        layout = Layout(model)
        rows = journal.between(sql, key, layout, seq - history + 1, seq)
        values, times = layout.values(rows), layout.answers(rows)[:, Column.TIME]
        try:
            old = journal.load(sql, self._models, record["id"]).stream
            stream = model.take_over(old, values, times)
        except Damaged:
            # Promoting a sound version is the way out from a damaged one, so it must not fail.
            stream = model.stream("cold", StreamOptions(**record["options"]))
            stream.run(values, times)
        journal.save_snapshot(sql, key, seq, stream, history)

    @contextmanager
    def _locked(self, session_id: str) -> Iterator[tuple[sa.Connection, sa.RowMapping]]:
        with self._database.write() as connection:
            yield connection, _find(connection, session_id, lock=True)

    def _describe(self, connection: sa.Connection, session_id: str) -> Session:
        record = _find(connection, session_id)
        live = journal.load(Sql.within(connection), self._models, session_id)
        latest = one_answer(live.layout.targets, live.seq, live.stream.latest().table[0].tolist())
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
    return {"start": start, "lineage": _lineage(), **empty}


def _lineage() -> int:
    return secrets.randbits(63)


def _count(connection: sa.Connection) -> int:
    return connection.execute(sa.select(sa.func.count()).select_from(sessions)).scalar_one()


def _find(connection: sa.Connection, session_id: str, lock: bool = False) -> sa.RowMapping:
    query = sessions.select().where(sessions.c.id == session_id)
    record = connection.execute(query.with_for_update() if lock else query).mappings().first()
    if record is None:
        raise journal.missing(session_id)
    return record
