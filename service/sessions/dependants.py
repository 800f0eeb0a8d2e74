"""Sessions as their models see them: what stands in a deletion's way, and moves in a promotion."""

import time

import sqlalchemy as sa

from adesn.core import Column, Model, StreamOptions
from adesn.service.base.errors import Damaged
from adesn.service.base.limits import Limits
from adesn.service.models.store import Models
from adesn.service.sessions import journal
from adesn.service.sessions.form import RowForm
from adesn.service.sessions.tables import sessions
from adesn.service.storage.database import Database, Sql

MOVED_TOGETHER = 20


class SessionsOfModels:
    def __init__(self, database: Database, limits: Limits) -> None:
        self._database = database
        self._limits = limits

    def count(self, connection: sa.Connection, name: str, version: int | None) -> tuple[int, str]:
        query = sa.select(sa.func.count(), sa.func.min(sessions.c.id)).where(
            sessions.c.model == name
        )
        query = query if version is None else query.where(sessions.c.version == version)
        count, example = connection.execute(query).one()
        return count, example

    def delete(self, connection: sa.Connection, name: str) -> None:
        connection.execute(sessions.delete().where(sessions.c.model == name))

    def move(self, models: Models, name: str, version: int, model: Model) -> int:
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
                        self._hand_over(models, Sql.within(connection), record, model)
                    change = sessions.update().where(sessions.c.key == record["key"])
                    connection.execute(
                        change.values(version=version, lineage=journal.new_lineage())
                    )
                    moved += 1
            time.sleep(0.002)  # SQLite's lock has no queue, so waiting steps need a gap.
        return moved

    def _hand_over(self, models: Models, sql: Sql, record: sa.RowMapping, model: Model) -> None:
        key, seq, history = record["key"], record["seq"], self._limits.history_rows
        form = RowForm(model)
        rows = journal.between(sql, key, form, seq - history + 1, seq)
        values, times = form.values(rows), form.answers(rows)[:, Column.TIME]
        try:
            old = journal.load(sql, models, record["id"]).stream
            stream = model.take_over(old, values, times)
        except Damaged:
            # Promoting a sound version is the way out from a damaged one, so it must not fail.
            stream = model.stream("cold", StreamOptions(**record["options"]))
            stream.run(values, times)
        journal.save_snapshot(sql, key, seq, stream, history)
