"""What is published about the sessions that were created with `export`."""

import time
from collections.abc import Iterator

import numpy as np
import orjson
import sqlalchemy as sa

from adesn.core.engine.replies import Steps
from adesn.core.numeric.memory import Floats
from adesn.service.base.errors import Damaged
from adesn.service.incidents.tables import incidents
from adesn.service.metrics.exposition import Readings, incident_key
from adesn.service.metrics.labels import NAME
from adesn.service.models.store import ModelFile, Models
from adesn.service.models.tables import versions
from adesn.service.sessions import journal
from adesn.service.sessions.form import RowForm
from adesn.service.sessions.tables import sessions
from adesn.service.storage.database import Database, Sql


def read_sessions(database: Database, models: Models) -> Readings:
    """The latest row of each session that is exported: a series for each target."""
    opened = (incidents.c.session == sessions.c.key) & incidents.c.open
    query = sa.select(sessions, versions.c.file, versions.c.sha256).join(versions)
    query = query.add_columns(incidents.c.id.label("incident"), incidents.c.muted)
    forms: dict[ModelFile, RowForm] = {}
    keys, values, now = [], [], time.time()
    with database.read() as connection:
        sql, query = Sql.within(connection), query.outerjoin(incidents, opened)
        for record in connection.execute(query.where(sessions.c.export.is_not(None))).all():
            file = ModelFile(record.file, record.sha256)
            try:
                form = forms.get(file) or RowForm(models.load(file))
                forms[file] = form
                rows = journal.between(sql, record.key, form, record.seq - 1, record.seq)
            except Damaged:
                continue
            own = {name: value for name, value in record.export.items() if value}
            if "session" in own:
                own["exported_session"] = own.pop("session")
            age = round(now - (record.stepped_at or record.created_at), 3)
            for target, reason, outputs in _latest(form, rows, record.alert, bool(record.muted)):
                key = orjson.dumps({**own, NAME: target, "session": record.id})
                keys.append(key)
                values.append(outputs | {"last_sample_age_seconds": age})
                if reason and record.incident:
                    keys.append(incident_key(key, record.incident, reason))
                    values.append({"incident_info": 1})
    names = {name for each in values for name in each}
    return Readings.of({}, keys, {n: [each.get(n, np.nan) for each in values] for n in names})


def _latest(
    form: RowForm, rows: Floats, alert: bool, muted: bool
) -> Iterator[tuple[str, int, dict[str, float]]]:
    """Each target's name, the reason if it is the one to blame, and its outputs."""
    if not len(rows):
        yield from ((target, 0, {}) for target in form.targets)
        return
    steps = Steps(form.complete(rows)[-1:])
    for j, target in enumerate(form.targets):
        blamed = alert and j == steps.blamed[0]
        outputs = {
            "y": form.values(rows)[-1, form.columns.index(target)],
            **{
                name: part[0, j]
                for name, part in zip(
                    ("yhat", "yhat_lower", "yhat_upper"), steps.judged_against, strict=True
                )
            },
            "expected": steps.expected[0, j],
            "anomaly_score": steps.anomaly_score[0],
            "alert": alert and not muted,
            "severity": steps.severity[0] * (blamed and not muted),
        }
        yield target, int(steps.reason[0]) * blamed, outputs
