"""Incidents that start together, and are related, form a group.

They are related if they are of one metric and went the same way, or share a label that names a
service or an instance. Two groups that start together are related too if both are large.
"""

from dataclasses import dataclass, field

import orjson
import sqlalchemy as sa

from adesn.service.incidents.tables import groups, incidents, notes
from adesn.service.metrics.kinship import naming_labels
from adesn.service.metrics.labels import Labels
from adesn.service.storage.database import Database

GAP_SECONDS = 300  # between one start and the next,
SPAN_SECONDS = 1800  # and between the first and the last
LARGE = 5
MOST_LINKS = 5_000
BATCH = 5_000

_LOCK = int.from_bytes(b"groups")


@dataclass
class _Group:
    id: str
    first_start: float
    last_start: float
    size: int
    labels: Labels
    links: set[str]
    joined: list[str] = field(default_factory=list)  # Incidents.
    absorbed: list[str] = field(default_factory=list)  # Stored groups.

    def is_related(self, other: "_Group") -> bool:
        first, last = (
            min(self.first_start, other.first_start),
            max(self.last_start, other.last_start),
        )
        gap = max(self.first_start, other.first_start) - min(self.last_start, other.last_start)
        linked = min(self.size, other.size) >= LARGE or not self.links.isdisjoint(other.links)
        return gap <= GAP_SECONDS and last - first <= SPAN_SECONDS and linked

    def absorb(self, other: "_Group") -> None:
        self.first_start = min(self.first_start, other.first_start)
        self.last_start, self.size = max(self.last_start, other.last_start), self.size + other.size
        self.labels = dict(self.labels.items() & other.labels.items())
        if len(self.links) < MOST_LINKS:
            self.links |= other.links
        self.joined += other.joined
        self.absorbed += [*other.absorbed, *[other.id] * (len(other.joined) < other.size)]


def group_id(incident: str) -> str:
    """Of the group that an incident would found."""
    return "grp" + incident.removeprefix("inc")


def form_groups(database: Database) -> None:
    """Give each new incident its group. One process does so at a time, and the others pass."""
    waiting = sa.select(incidents.c.id, incidents.c.began, incidents.c.labels, notes.c.kin)
    waiting = waiting.select_from(notes.join(incidents)).where(notes.c.group.is_(None))
    while True:
        with database.read() as connection:
            if not connection.execute(waiting.limit(1)).first():
                return
        with database.write(fsync=False) as connection:
            lock = sa.select(sa.func.pg_try_advisory_xact_lock(_LOCK))
            if not (database.is_sqlite or connection.scalar(lock)):
                return
            new = [
                _alone(*row)
                for row in connection.execute(waiting.order_by(incidents.c.began).limit(BATCH))
            ]
            _store(connection, _gather(connection, new) if new else [])


def _alone(incident: str, began: float, text: str, kin: str) -> _Group:
    labels = orjson.loads(text)
    metric, way = kin.partition("/")[0], kin.rpartition(" ")[2]
    links = {f"{metric} {way}", *(f"{name}={labels[name]}" for name in naming_labels(labels))}
    return _Group(group_id(incident), began, began, 1, labels, links, [incident])


def _gather(connection: sa.Connection, new: list[_Group]) -> list[_Group]:
    """The groups that have changed. `new` is in order of time."""
    near = groups.c.last_start.between(
        new[0].first_start - GAP_SECONDS, new[-1].first_start + GAP_SECONDS + SPAN_SECONDS
    )
    stored = connection.execute(groups.select().where(near).order_by(groups.c.first_start.desc()))
    coming = [_Group(**{**row, "links": set(row["links"])}) for row in stored.mappings()]
    current, done = list[_Group](), list[_Group]()
    for group in new:
        while coming and coming[-1].first_start <= group.first_start + GAP_SECONDS:
            current.append(coming.pop())
        over = group.first_start - GAP_SECONDS
        done += [each for each in current if each.last_start < over]
        current = [each for each in current if each.last_start >= over]
        while other := next((each for each in current if each.is_related(group)), None):
            current = [each for each in current if each is not other]
            # The larger keeps its id, which is the likelier to be known.
            group, other = (other, group) if other.size >= group.size else (group, other)
            group.absorb(other)
        current.append(group)
    return [group for group in done + current if group.joined or group.absorbed]


def _store(connection: sa.Connection, changed: list[_Group]) -> None:
    if not changed:
        return
    for group in changed:
        if group.absorbed:
            moved = notes.update().where(notes.c.group.in_(group.absorbed))
            connection.execute(moved.values(group=group.id))
    gone = [{"own": each} for group in changed for each in (group.id, *group.absorbed)]
    connection.execute(groups.delete().where(groups.c.id == sa.bindparam("own")), gone)
    names = [column.name for column in groups.c]
    records = [
        {n: getattr(each, n) for n in names} | {"links": sorted(each.links)} for each in changed
    ]
    connection.execute(groups.insert(), records)
    if joined := [{"own": one, "group": group.id} for group in changed for one in group.joined]:
        connection.execute(notes.update().where(notes.c.incident == sa.bindparam("own")), joined)
