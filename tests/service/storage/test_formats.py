"""The database's blobs: each has a version and a checksum, and loads by name."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from numpy.lib import recfunctions

from adesn.core.state.fields import flatten
from adesn.core.state.migrations import MODEL, STREAM
from adesn.service.incidents.charts import CHART
from adesn.service.sessions.form import RowForm
from adesn.service.storage import formats
from adesn.service.watches.rows.aggregation import MEMBER, PART
from adesn.service.watches.rows.peers import LEVEL
from adesn.service.watches.rows.records import SAMPLE
from adesn.service.watches.state.history import PAST
from adesn.service.watches.state.series import SERIES
from adesn.service.watches.upkeep.result import OUTCOME
from tests.core.cases import model_of
from tests.harness import problem
from tests.parts.fields import rearranged
from tests.parts.jobs import NO_WORKER, imported_model
from tests.parts.watches import Watched, wave

FIELDS = Path(__file__).with_name("fields.json")


def test_a_change_of_stored_fields_comes_with_a_new_version():
    """A renamed field would otherwise be reset in silence. See docs/architecture.md."""
    model = model_of("fed back")
    kinds = {
        MODEL: MODEL.load(model.export()),
        STREAM: {"state": STREAM.load(model.stream().dump())["state"]},
        formats.SESSION_LOG: {"rows": np.empty(0, RowForm(model).dtype)},
        formats.WATCH_LOG: {"samples": np.empty(0, SAMPLE), "levels": np.empty(0, LEVEL)},
        formats.WATCH_SNAPSHOT: {
            "series": np.empty(0, SERIES),
            "members": np.empty(0, MEMBER),
            "parts": np.empty(0, PART),
        },
        formats.INCIDENT_ROWS: {"rows": np.empty(0, CHART)},
        formats.WATCH_HISTORY: {"rows": np.empty(0, PAST)},
        formats.WATCH_TRAINING: {"outcomes": np.empty(0, OUTCOME)},
    }
    today = {
        f"{kind.name} {kind.version}": " ".join(sorted(flatten(kinds[kind]))) for kind in kinds
    }
    assert today == json.loads(FIELDS.read_text())
    assert RowForm(model).dtype == formats.logged_row(formats.SESSION_LOG.version, 3, 2)


def rewrite(service, table, column, change):
    """Change every blob of a column, with the service stopped."""
    with closing(sqlite3.connect(service.data_dir / "adesn.sqlite")) as database, database:
        database.create_function("change", 1, change)
        assert database.execute(f"UPDATE {table} SET {column} = change({column})").rowcount


def changing(kind, name, without=None):
    def change(blob):
        document = kind.load(blob)
        return kind.dump(document | {name: rearranged(document[name], without)})

    return change


def with_other_columns(blob):
    document = formats.WATCH_LOG.load(blob)
    extra = {"samples.obsolete": document["samples.time"]}
    return formats.WATCH_LOG.dump(extra | dict(reversed(document.items())))


def test_a_watch_outlasts_fields_that_were_added_dropped_and_reordered(start_service):
    service = start_service()
    watch = Watched(service.api, retrain_seconds=None, layers=2, units=8).trained()
    watch.send(wave(200, 5), 200)
    history, before = watch.about("history"), watch.one()
    service.stop()
    rewrite(
        service, "watch_snapshots", "data", changing(formats.WATCH_SNAPSHOT, "series", "trained_at")
    )
    rewrite(service, "watch_log", "data", with_other_columns)
    service.start()
    unequal = {"last_sample_age_seconds": 0, "trained_at": "1970-01-01T00:00:00Z"}
    assert watch.one() | {"last_sample_age_seconds": 0} == before | unequal
    assert watch.about("history") == history


def test_a_sessions_log_is_read_by_the_names_of_its_version(monkeypatch):
    model = model_of("two metrics")
    form = RowForm(model)
    rows = np.arange(3.0 * form.width).reshape(3, -1).view(form.dtype)
    names = {"verdict": "reason gone time accepted alert ready", "prediction": "upper value lower"}
    monkeypatch.setitem(formats._LOGGED_ANSWERS, 1, names)
    stored = np.zeros(rows.shape, formats.logged_row(1, 2, 2))
    recfunctions.assign_fields_by_name(stored, rows)
    rows["verdict"]["score"] = rows["judged"] = rows["blame"]["value"] = np.nan
    rows["blame"]["severity"] = 2 * rows["verdict"]["alert"]
    rows["blame"]["target"] = rows["blame"]["muted"] = 0
    assert form.unseal(stored.tobytes()) == rows.tobytes()


@pytest.mark.parametrize(("table", "column"), [("steps", "data"), ("sessions", "tail")])
def test_one_wrong_bit_in_a_sessions_log_is_noticed(start_service, table, column):
    service = start_service(NO_WORKER)
    session = service.api.session(imported_model(service.api))
    service.api.steps(session, [50] * 16)
    service.api.step(session, 50)
    service.stop()
    rewrite(service, table, column, lambda blob: blob[:30] + bytes([blob[30] ^ 1]) + blob[31:])
    assert "checksum" in problem(service.start().api.get(f"/v1/sessions/{session}"), 409)
