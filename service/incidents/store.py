"""Reading incidents and their groups, and what people add to them."""

import time
from typing import Any, Protocol

import sqlalchemy as sa

from adesn.service.base.errors import NotFound, quoted
from adesn.service.base.limits import Limits
from adesn.service.base.schemas import Page, Paging
from adesn.service.incidents import charts
from adesn.service.incidents.filters import conditions
from adesn.service.incidents.grouping import form_groups
from adesn.service.incidents.mutes import Mutes, Rule
from adesn.service.incidents.schemas import Group, GroupsQuery, Incident, IncidentsQuery, Verdict
from adesn.service.incidents.tables import groups, incidents, notes
from adesn.service.incidents.views import describe, describe_group
from adesn.service.storage.database import Database, Sql

_ORDERS: dict[str, list[sa.ColumnElement[Any]]] = {
    "worst": [incidents.c[name].desc() for name in ("open", "severity", "peak_score", "id")],
    "earliest": [incidents.c.began, incidents.c.id],
    "latest": [incidents.c.began.desc(), incidents.c.id.desc()],
}
PRUNED_TOGETHER = 2_000


class Source(Protocol):
    """Sessions or watches, as their incidents see them. A record is a row of `incidents`."""

    def rows(self, record: sa.RowMapping) -> charts.Rows:
        """What its history still has of the time around an incident."""

    def give_feedback(self, record: sa.RowMapping, verdict: Verdict) -> None:
        """Tell its stream, and call `note_feedback` in the same transaction."""


class WatchSource(Source, Protocol):
    def record(self) -> None:
        """Store whatever has happened to its incidents and is only in memory."""

    def relearn(self, rule: Rule) -> None:
        """Train again the series whose past a new mute covers."""


class Incidents:
    def __init__(
        self,
        database: Database,
        mutes: Mutes,
        sessions: Source,
        watches: WatchSource,
        limits: Limits,
    ) -> None:
        self._database = database
        self._mutes = mutes
        self._sessions = sessions
        self.watches = watches
        self._limits = limits

    def page(self, query: IncidentsQuery) -> Page[Incident]:
        self._bring_up_to_date()
        with self._database.read() as connection:
            return _page(connection, query, conditions(connection, query), query.order)

    def page_of(self, paging: Paging, **owner: int | None) -> Page[Incident]:
        """Those whose columns have these values, newest first."""
        self._bring_up_to_date()
        with self._database.read() as connection:
            own = [incidents.c[name] == value for name, value in owner.items()]
            return _page(connection, paging, own, "latest")

    def get(self, incident_id: str) -> Incident:
        self._bring_up_to_date()
        with self._database.read() as connection:
            _find(connection, incident_id)
            return describe(connection, [incident_id])[0]

    def chart(self, incident_id: str) -> dict[str, Any]:
        record = self._record(incident_id)
        # In this order, so that rows which are trimmed meanwhile are among those kept.
        recent = self._source(record).rows(record)
        with self._database.read() as connection:
            pieces = [recent, *charts.kept(Sql.within(connection), incident_id)]
        edges = record["first_seq"], record["peak_seq"], record["last_seq"]
        return charts.as_chart(charts.around(piece, *edges) for piece in pieces)

    def give_feedback(self, incident_id: str, verdict: Verdict) -> Incident:
        record = self._record(incident_id)
        self._source(record).give_feedback(record, verdict)
        return self.get(incident_id)

    def groups(self, query: GroupsQuery) -> Page[Group]:
        """Open ones worst first, and otherwise newest first."""
        self._bring_up_to_date()
        opened = sa.select(notes.c.group).join(incidents).where(incidents.c.open)
        chosen = sa.select(groups.c.id).order_by(groups.c.last_start.desc(), groups.c.id)
        if query.state == "open":
            chosen = opened.with_only_columns(notes.c.group.label("id")).group_by(notes.c.group)
            worst = sa.func.max(incidents.c.severity).desc(), sa.func.count().desc(), notes.c.group
            chosen = chosen.where(notes.c.group.is_not(None)).order_by(*worst)
        elif query.state:
            chosen = chosen.where(groups.c.id.not_in(opened.where(notes.c.group.is_not(None))))
        with self._database.read() as connection:
            total = connection.scalar(sa.select(sa.func.count()).select_from(chosen.subquery()))
            ids = connection.scalars(chosen.offset(query.offset).limit(query.limit)).all()
            found = [describe_group(connection, each) for each in ids]
        return query.page_of(list(filter(None, found)), total or 0)

    def group(self, name: str) -> Group:
        self._bring_up_to_date()
        with self._database.read() as connection:
            # One that has joined a larger group is found through the incident that founded it.
            founder = notes.c.incident == "inc" + name.removeprefix("grp")
            own = connection.scalar(sa.select(notes.c.group).where(founder)) or name
            if found := describe_group(connection, own):
                return found
        raise NotFound(f"There is no group {quoted(name)}. GET /v1/incident-groups lists them.")

    def prune(self) -> None:
        """Forget closed incidents and ended mutes that are past their retention."""
        before = time.time() - self._limits.incident_retention_seconds
        old = sa.select(incidents.c.id).where(~incidents.c.open, incidents.c.updated_at < before)
        removed = PRUNED_TOGETHER
        while removed == PRUNED_TOGETHER:
            with self._database.write(fsync=False) as connection:
                some = incidents.c.id.in_(old.limit(PRUNED_TOGETHER).correlate(None))
                removed = connection.execute(incidents.delete().where(some)).rowcount
        with self._database.write(fsync=False) as connection:
            empty = ~sa.exists().where(notes.c.group == groups.c.id)
            connection.execute(groups.delete().where(empty))
        self._mutes.prune(before)

    def _bring_up_to_date(self) -> None:
        self.watches.record()
        form_groups(self._database)

    def _record(self, incident_id: str) -> sa.RowMapping:
        self.watches.record()
        with self._database.read() as connection:
            return _find(connection, incident_id)

    def _source(self, record: sa.RowMapping) -> Source:
        return self._sessions if record["watch"] is None else self.watches


def note_feedback(sql: Sql, incident_id: str, verdict: Verdict) -> bool:
    """False if it had this verdict already, so that a repeated request changes nothing more."""
    change = "UPDATE incident_notes SET feedback = ? WHERE incident = ?"
    test = " AND coalesce(feedback, '') <> ? RETURNING incident"
    return bool(sql.rows(change + test, (verdict, incident_id, verdict)))


def _page(
    connection: sa.Connection, paging: Paging, where: list[Any], order: str
) -> Page[Incident]:
    query = sa.select(incidents.c.id).where(*where).order_by(*_ORDERS[order])
    ids = paging.page(connection, query, lambda row: str(row["id"]))
    return paging.page_of(describe(connection, ids.items), ids.total)


def _find(connection: sa.Connection, incident_id: str) -> sa.RowMapping:
    query = incidents.select().where(incidents.c.id == incident_id)
    if (record := connection.execute(query).mappings().first()) is None:
        raise NotFound(f"There is no incident {quoted(incident_id)}. GET /v1/incidents lists them.")
    return record
