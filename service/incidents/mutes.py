"""Mutes: their records, and each process's copy of them."""

import math
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import orjson
import sqlalchemy as sa
from numpy.typing import ArrayLike, NDArray

from adesn.service.base.clock import moment, parse_time
from adesn.service.base.errors import Conflict, Invalid, NotFound, quoted
from adesn.service.base.limits import Limits
from adesn.service.base.schemas import Page, Paging
from adesn.service.incidents.schemas import Mute, MuteRequest
from adesn.service.incidents.tables import incidents, mutes
from adesn.service.incidents.windows import PERIODS, Window
from adesn.service.metrics.selectors import Selector
from adesn.service.storage.database import Database, Sql
from adesn.service.storage.tables import new_id

# Another replica's new mute takes effect here within this time.
STALE_SECONDS = 1.0


@dataclass(frozen=True, eq=False)
class Rule:
    id: str
    selector: Selector
    window: Window


class Mutes:
    def __init__(self, database: Database, limits: Limits) -> None:
        self._database = database
        self._limits = limits
        self._rules: tuple[Rule, ...] = ()
        self._read_at = -math.inf

    def rules(self, sql: Sql | None = None) -> tuple[Rule, ...]:
        """The same object for as long as nothing has changed."""
        if time.monotonic() - self._read_at > STALE_SECONDS:
            if sql is None:
                with self._database.read() as connection:
                    return self.rules(Sql.within(connection))
            self._read_at, self._rules = time.monotonic(), self._read(sql)
        return self._rules

    def create(self, request: MuteRequest) -> Rule:
        rule = Rule(new_id("mute"), Selector(request.selector), _window(request))
        given = request.model_dump(include={"selector", "comment"}) | rule.window._asdict()
        with self._database.write() as connection:
            if len(self._read(Sql.within(connection))) >= self._limits.mutes:
                most = self._limits.mutes
                raise Conflict(f"The server is at its limit of {most:,} mutes. Delete some.")
            connection.execute(mutes.insert().values(id=rule.id, created_at=time.time(), **given))
            self._mark_incidents(connection, rule)
        self._read_at = -math.inf
        return rule

    def get(self, mute_id: str) -> Mute:
        with self._database.read() as connection:
            return _describe(_find(connection, mute_id))

    def page(self, paging: Paging) -> Page[Mute]:
        with self._database.read() as connection:
            query = mutes.select().order_by(mutes.c.created_at.desc())
            return paging.page(connection, query, _describe)

    def delete(self, mute_id: str) -> None:
        """Incidents that have closed under it stay muted."""
        with self._database.write() as connection:
            record = _find(connection, mute_id)
            connection.execute(mutes.delete().where(mutes.c.id == mute_id))
            rule = Rule(mute_id, Selector(record["selector"]), _stored_window(record))
            self._mark_incidents(connection, rule, incidents.c.open)
        self._read_at = -math.inf

    def prune(self, before: float) -> None:
        last = sa.case((mutes.c.repeat.is_(None), mutes.c.end), else_=mutes.c.until)
        with self._database.write() as connection:
            connection.execute(mutes.delete().where(last < before, mutes.c.created_at < before))

    def _read(self, sql: Sql) -> tuple[Rule, ...]:
        known = {rule.id: rule for rule in self._rules}
        columns = 'id, selector, start, "end", repeat, until, timezone'
        found = tuple(
            known.get(each) or Rule(each, Selector(selector), Window(*window))
            for each, selector, *window in sql.rows(f"SELECT {columns} FROM mutes ORDER BY id")
        )
        return self._rules if found == self._rules else found

    def _mark_incidents(self, connection: sa.Connection, rule: Rule, *where: Any) -> None:
        """Bring `muted` up to date wherever a rule has a bearing on it."""
        names = ("id", "labels", "open", "muted", "abnormal_time", "last_time")
        overlapping = incidents.c.last_time >= rule.window.start
        if rule.window.last < math.inf:
            overlapping &= incidents.c.began < rule.window.last
        query = sa.select(*incidents.c[names]).where(incidents.c.open | overlapping, *where)
        rules, changed = self._read(Sql.within(connection)), []
        for row in connection.execute(query).all():
            if rule.selector.matches(labels := orjson.loads(row.labels)):
                muted = is_muted(rules, labels, row.open, (row.abnormal_time, row.last_time))
                if muted != row.muted and (muted or row.open):
                    changed.append({"own": row.id, "muted": muted})
        if changed:
            # One that is being written will be marked by its writer, who must not wait for this.
            free = sa.select(incidents.c.id).where(incidents.c.id == sa.bindparam("own"))
            free = free.with_for_update(skip_locked=True, key_share=True).correlate(None)
            connection.execute(incidents.update().where(incidents.c.id.in_(free)), changed)


def matching(rules: Iterable[Rule], *labels: Mapping[str, str]) -> list[Window]:
    """The windows of the rules that select any of these."""
    return [rule.window for rule in rules if any(map(rule.selector.matches, labels))]


def covered(windows: Iterable[Window], times: ArrayLike) -> NDArray[np.bool_]:
    found = np.zeros(np.shape(times), bool)
    for window in windows:
        found |= window.covers(times)
    return found


def is_muted(
    rules: Sequence[Rule], labels: Mapping[str, str], is_open: bool, times: Iterable[float | None]
) -> bool:
    """An incident is by the times of its latest rows or, while it is open, by the clock."""
    windows = matching(rules, labels)
    moments = [*(each for each in times if each is not None), *[time.time()] * is_open]
    return bool(windows) and bool(covered(windows, moments).any())


def _window(request: MuteRequest) -> Window:
    zone, names = ZoneInfo(request.timezone), ("start", "end", "until")
    times = {name: parse_time(getattr(request, name), zone, math.nan, name) for name in names}
    start = time.time() if request.start is None else times["start"]
    until = None if request.until is None else times["until"]
    if not times["end"] > start:
        raise Invalid(f"end: it must be later than the start, {moment(start)}.")
    if request.repeat and times["end"] - start > PERIODS[request.repeat]:
        raise Invalid("end: it ends the first window, which must not be longer than the repeat.")
    if until is not None and not (request.repeat and until > start):
        raise Invalid("until: it goes with `repeat`, and must be later than the start.")
    return Window(start, times["end"], request.repeat, until, request.timezone)


def _stored_window(record: sa.RowMapping) -> Window:
    return Window(*(record[name] for name in Window._fields))


def _describe(record: sa.RowMapping) -> Mute:
    times = {name: moment(record[name]) for name in ("start", "end", "until")}
    active = bool(_stored_window(record).covers([time.time()])[0])
    return Mute.model_validate({**record, **times, "active": active})


def _find(connection: sa.Connection, mute_id: str) -> sa.RowMapping:
    record = connection.execute(mutes.select().where(mutes.c.id == mute_id)).mappings().first()
    if record is None:
        raise NotFound(f"There is no mute {quoted(mute_id)}. GET /v1/mutes lists them.")
    return record
