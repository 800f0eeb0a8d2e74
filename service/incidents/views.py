"""Incidents and groups as the API shows them."""

from collections.abc import Sequence
from typing import Any

import orjson
import sqlalchemy as sa

from adesn.core import SEVERITIES, explain
from adesn.service.base.clock import moment
from adesn.service.incidents.grouping import group_id
from adesn.service.incidents.schemas import Group, Incident
from adesn.service.incidents.tables import groups, incidents, notes
from adesn.service.metrics.labels import NAME


def describe(connection: sa.Connection, ids: Sequence[str]) -> list[Incident]:
    query = sa.select(incidents, notes).join(notes).where(incidents.c.id.in_(ids))
    records = {row["id"]: row for row in connection.execute(query).mappings()}
    related = {row["group"] for row in records.values() if row["siblings"]}
    alike = sa.select(notes.c.group, notes.c.kin, sa.func.count()).where(notes.c.group.in_(related))
    found = connection.execute(alike.group_by(notes.c.group, notes.c.kin))
    counts = {(group, kin): count for group, kin, count in found}
    rows = [records[each] for each in ids if each in records]
    return [_describe(row, counts.get((row["group"], row["kin"]), 1) - 1) for row in rows]


def _describe(row: sa.RowMapping, alike: int) -> Incident:
    def at(when: str) -> dict[str, Any]:
        figures = {name: row[f"{when}_{name}"] for name in ("target", "value", "expected")}
        return {"time": moment(row[f"{when}_time"]), **figures}

    watched, when = row["watch"] is not None, "last" if row["open"] else "peak"
    told, labels, siblings = (
        at(when),
        own_labels(orjson.loads(row["labels"]), row["source"]),
        row["siblings"],
    )
    return Incident(
        id=row["id"],
        state="open" if row["open"] else "closed",
        severity=SEVERITIES[row["severity"]],
        muted=row["muted"],
        group=row["group"] or group_id(row["id"]),
        watch=row["source"] if watched else None,
        series=row["series"],
        session=None if watched else row["source"],
        labels=labels,
        target=told["target"],
        first_time=moment(row["first_time"]),
        last_time=moment(row["last_time"]),
        reason=explain(row[f"{when}_reason"], told["target"], told["value"], told["expected"]),
        value=row["last_value"],
        expected=row["last_expected"],
        start=at("first"),
        peak=at("peak"),
        peak_score=row["peak_score"],
        peers={"siblings": siblings, "alike": min(alike, siblings)} if siblings else None,
        feedback=row["feedback"],
        ongoing=row["open"],
        first_seq=None if watched else row["first_seq"],
        last_seq=None if watched else row["last_seq"],
    )


def own_labels(labels: dict[str, str], source: str) -> dict[str, str]:
    """Less those that an incident has fields for."""
    added = {("watch", source), ("session", source)}
    return {
        name: text for name, text in labels.items() if name != NAME and (name, text) not in added
    }


def describe_group(connection: sa.Connection, name: str) -> Group | None:
    members = sa.select(incidents.c.id).join(notes).where(notes.c.group == name)
    order = incidents.c.began, incidents.c.peak_score.desc(), incidents.c.id
    if (first := connection.scalar(members.order_by(*order).limit(1))) is None:
        return None
    figures = (
        sa.func.count(),
        sa.func.count().filter(incidents.c.open),
        sa.func.max(incidents.c.severity),
    )
    size, opened, severity = connection.execute(members.with_only_columns(*figures)).one()
    labels = connection.scalar(sa.select(groups.c.labels).where(groups.c.id == name)) or {}
    [leader] = describe(connection, [first])
    return Group(
        id=name,
        state="open" if opened else "closed",
        severity=SEVERITIES[severity],
        size=size,
        open=opened,
        labels={"metric" if key == NAME else key: text for key, text in sorted(labels.items())},
        first_time=leader.first_time,
        first=leader,
    )
