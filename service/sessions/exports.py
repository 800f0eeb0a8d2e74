"""What is published about the sessions that were created with `export`."""

import time
from collections.abc import Iterator

import numpy as np
import orjson
import sqlalchemy as sa

from adesn.core import Column, Step
from adesn.core.numeric.memory import Floats
from adesn.service.base.errors import Damaged
from adesn.service.metrics.exposition import OUTPUTS, Readings
from adesn.service.metrics.labels import NAME
from adesn.service.models.store import ModelFile, Models
from adesn.service.models.tables import versions
from adesn.service.sessions import journal
from adesn.service.sessions.form import RowForm
from adesn.service.sessions.tables import sessions
from adesn.service.storage.database import Database, Sql


def read_sessions(database: Database, models: Models) -> Readings:
    """The latest row of each session that is exported: a series for each target."""
    query = sa.select(sessions, versions.c.file, versions.c.sha256).join(versions)
    forms: dict[ModelFile, RowForm] = {}
    keys, columns, now = [], [], time.time()
    with database.read() as connection:
        sql = Sql.within(connection)
        for record in connection.execute(query.where(sessions.c.export.is_not(None))).all():
            file = ModelFile(record.file, record.sha256)
            try:
                form = forms.get(file) or RowForm(models.load(file))
                forms[file] = form
                rows = journal.between(sql, record.key, form, record.seq - 1, record.seq)
            except Damaged:
                continue
            age = round(now - (record.stepped_at or record.created_at), 3)
            for target, latest in zip(form.targets, _latest(form, rows), strict=True):
                own = {name: value for name, value in record.export.items() if value}
                if "session" in own:
                    own["exported_session"] = own.pop("session")
                keys.append(orjson.dumps({**own, NAME: target, "session": record.id}))
                columns.append([*latest, age, np.nan])
    return Readings({}, keys, np.array(columns).reshape(-1, len(OUTPUTS)).T)


def _latest(form: RowForm, rows: Floats) -> Iterator[list[float]]:
    """For each target: its value, what that was judged against, the score and the alert."""
    rows = rows if len(rows) else np.full((1, form.width), np.nan)
    answer = Step(form.complete(rows)[-1].tolist())
    values = dict(zip(form.columns, form.values(rows)[-1].tolist(), strict=True))
    for target, *band in zip(form.targets, *answer.judged_against, strict=True):
        yield [values[target], *band, answer.row[Column.SCORE], answer.row[Column.ALERT]]
