"""One store for the incidents of sessions and watches, with their groups, and mutes.

A watch's incidents used to be read off its history. They are found there one last time.
"""

import secrets
import time
from collections.abc import Iterator
from contextlib import suppress
from hashlib import blake2b
from typing import Any

import cramjam
import numpy as np
import orjson
import sqlalchemy as sa
from alembic import op

from adesn.core import REASONS, FormatError
from adesn.core.state.fields import flatten
from adesn.service.storage.formats import CRITICAL, WATCH_HISTORY, WATCH_SNAPSHOT

revision = "0004"
down_revision = "0003"

Record = dict[str, Any]

_MOMENTS = ("first", "peak", "last")
_MOMENT = {
    "seq": sa.BigInteger,
    "time": sa.Double,
    "value": sa.Double,
    "expected": sa.Double,
    "target": sa.Text,
    "reason": sa.Integer,
}


def upgrade() -> None:
    connection = op.get_bind()
    of_sessions = list(_of_sessions(connection))
    op.drop_table("incidents")
    incidents, notes = _create()
    blank = dict.fromkeys(incidents.c.keys())
    same = {"siblings": 0, "muted": False, "severity": CRITICAL, "updated_at": time.time()}
    for records in (of_sessions, *_of_watches(connection)):
        if records:
            connection.execute(incidents.insert(), [blank | same | each for each in records])
            kin = [{"incident": each["id"], "kin": each["source"]} for each in records]
            connection.execute(notes.insert(), kin)


def _of_incident() -> sa.Column[str]:
    owner = sa.ForeignKey("incidents.id", ondelete="CASCADE")
    return sa.Column("incident", sa.Text, owner, primary_key=True)


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _create() -> tuple[sa.Table, sa.Table]:
    key = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    incidents = op.create_table(
        "incidents",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("session", key, sa.ForeignKey("sessions.key", ondelete="CASCADE")),
        sa.Column("watch", sa.BigInteger, sa.ForeignKey("watches.key", ondelete="CASCADE")),
        sa.Column("series", sa.Text),
        sa.Column("chunk", sa.Integer),
        sa.Column("serial", sa.BigInteger),
        *_required(sa.Text, "source", "labels"),
        *_required(sa.Boolean, "open", "muted"),
        *_required(sa.Integer, "siblings", "severity"),
        *_required(sa.Double, "peak_score", "began", "updated_at"),
        sa.Column("abnormal_time", sa.Double),
        *(sa.Column(f"{when}_{name}", kind) for when in _MOMENTS for name, kind in _MOMENT.items()),
    )
    for name, columns in {
        "worst": ["open", "severity", "peak_score", "id"],
        "began": ["began", "id"],
        "session": ["session", "last_seq"],
        "watch": ["watch", "chunk", "serial"],
        "state": ["open", "began", "id"],
        "source": ["source", "began", "id", "watch", "open"],
    }.items():
        op.create_index(f"ix_incidents_{name}", "incidents", columns)
    notes = op.create_table(
        "incident_notes",
        _of_incident(),
        sa.Column("group", sa.Text, index=True),
        *_required(sa.Text, "kin"),
        sa.Column("feedback", sa.Text),
    )
    first_seq = sa.Column("first_seq", sa.BigInteger, primary_key=True)
    op.create_table("incident_rows", _of_incident(), first_seq, *_required(sa.LargeBinary, "data"))
    op.create_table(
        "incident_groups",
        sa.Column("id", sa.Text, primary_key=True),
        *_required(sa.Double, "first_start"),
        sa.Column("last_start", sa.Double, nullable=False, index=True),
        *_required(sa.Integer, "size"),
        *_required(sa.JSON, "labels", "links"),
    )
    op.create_table(
        "mutes",
        sa.Column("id", sa.Text, primary_key=True),
        *_required(sa.Text, "selector", "timezone"),
        *_required(sa.Double, "start", "end", "created_at"),
        sa.Column("repeat", sa.Text),
        sa.Column("until", sa.Double),
        sa.Column("comment", sa.Text),
    )
    return incidents, notes


def _of_sessions(connection: sa.Connection) -> Iterator[Record]:
    query = sa.text(
        "SELECT i.*, s.id AS source, s.seq, s.model, s.export, m.spec FROM incidents i"
        " JOIN sessions s ON s.key = i.session JOIN models m ON m.name = s.model"
    )
    for old in connection.execute(query.columns(export=sa.JSON, spec=sa.JSON)).mappings():
        target, reason = old["spec"]["targets"][0], REASONS.index(old["reason"])
        labels = {"__name__": target, **(old["export"] or {}), "model": old["model"]}
        same = (
            "session",
            "source",
            "first_seq",
            "last_seq",
            "first_time",
            "last_time",
            "peak_score",
        )
        yield {
            **{name: old[name] for name in same},
            **{f"{when}_target": target for when in _MOMENTS},
            **{f"{when}_reason": reason for when in _MOMENTS},
            "id": f"inc_{secrets.token_hex(10)}",
            "labels": orjson.dumps(labels | {"session": old["source"]}).decode(),
            "open": old["last_seq"] == old["seq"],
            "began": old["first_time"] or time.time(),
            "peak_seq": old["first_seq"],
        }


def _of_watches(connection: sa.Connection) -> Iterator[list[Record]]:
    query = "SELECT key, name, spec, chunk FROM watches JOIN watch_snapshots ON watch = key"
    for key, name, spec, chunk in connection.execute(sa.text(query).columns(spec=sa.JSON)).all():
        own = {"watch": key, "chunk": chunk}
        select = "SELECT data FROM {} WHERE watch = :watch AND chunk = :chunk ORDER BY seq"
        blocks = connection.scalars(sa.text(select.format("watch_history")), own)
        alerting = [rows for rows in map(_alerting_rows, blocks) if rows]
        with suppress(FormatError):  # A damaged watch says so when it is opened.
            data = connection.scalar(sa.text(select.format("watch_snapshots")), own)
            snapshot = flatten(WATCH_SNAPSHOT.load(data)) if alerting else {}
            found = _runs(snapshot, alerting, spec["step_seconds"], own, name) if alerting else ()
            yield [own | record for record in found]


def _alerting_rows(data: bytes) -> Record | None:
    """With the rows that end their runs."""
    with suppress(FormatError, cramjam.DecompressionError):
        block = WATCH_HISTORY.load(bytes(cramjam.zstd.decompress(data)))
        serial, alert = block["rows.serial"], block["rows.alert"]
        # A run may go on in the next block, so each series' first row is needed too.
        wanted = alert | np.roll(alert, 1) | (serial != np.roll(serial, 1))
        wanted[0] = True
        names = ("serial", "index", "y", "score", "alert", "reason")
        return {name: block[f"rows.{name}"][wanted] for name in names}
    return None


def _runs(
    snapshot: Record, blocks: list[Record], step: float, chunk: Record, name: str
) -> Iterator[Record]:
    columns = {key: np.concatenate([block[key] for block in blocks]) for key in blocks[0]}
    for place, serial in enumerate(snapshot["series.serial"].tolist()):
        own = np.flatnonzero(columns["serial"] == serial)
        own = own[np.argsort(columns["index"][own], kind="stable")]
        edges = np.flatnonzero(np.diff(columns["alert"][own], prepend=False, append=False))
        for begin, end in edges.reshape(-1, 2).tolist():
            rows, labels = own[begin:end], orjson.loads(snapshot["keys"][place])
            scores, first = np.nan_to_num(columns["score"][rows]), int(columns["index"][rows[0]])
            owner = b"%d %d %d %d" % (chunk["watch"], chunk["chunk"], serial, first)
            identity = blake2b(owner, digest_size=10).hexdigest()
            record = {
                "id": f"inc_{identity}",
                "source": name,
                "series": f"{snapshot['series.id'][place]:016x}",
                "serial": serial,
                "labels": orjson.dumps({"watch": name} | labels).decode(),
                "open": end == len(own) and bool(snapshot["series.alert"][place]),
                "peak_score": float(scores.max()),
                "began": first * step,
            }
            for when, row in zip(_MOMENTS, rows[[0, scores.argmax(), -1]], strict=True):
                index = int(columns["index"][row])
                figures = {"seq": index, "time": index * step, "value": float(columns["y"][row])}
                figures |= {
                    "target": labels.get("__name__", name),
                    "reason": int(columns["reason"][rows[0]]),
                }
                record |= {f"{when}_{key}": figure for key, figure in figures.items()}
            yield record
