"""A list's query, as SQL."""

import math
from collections.abc import Callable
from datetime import UTC
from typing import Any

import orjson
import sqlalchemy as sa

from adesn.core import SEVERITIES
from adesn.service.base.clock import parse_time
from adesn.service.incidents.schemas import IncidentsQuery
from adesn.service.incidents.tables import incidents, notes
from adesn.service.metrics.labels import label_name
from adesn.service.metrics.selectors import Selector


def conditions(connection: sa.Connection, query: IncidentsQuery) -> list[Any]:
    column = incidents.c
    tests: dict[str, Callable[[Any], Any]] = {
        "state": lambda state: column.open == (state == "open"),
        "severity": lambda name: column.severity == SEVERITIES.index(name),
        "muted": lambda muted: column.muted == muted,
        "watch": lambda name: (column.source == name) & column.watch.is_not(None),
        "session": lambda name: (column.source == name) & column.watch.is_(None),
        "group": lambda name: column.id.in_(
            sa.select(notes.c.incident).where(notes.c.group == name)
        ),
        "start": lambda text: (
            column.open
            | (
                sa.func.coalesce(column.last_time, column.updated_at)
                >= parse_time(text, UTC, math.nan, "start")
            )
        ),
        "end": lambda text: column.began <= parse_time(text, UTC, math.nan, "end"),
    }
    given = query.model_dump(include=set(tests), exclude_none=True)
    where = [tests[name](value) for name, value in given.items()]
    pairs = [(label_name(name), text) for name, _, text in (p.partition("=") for p in query.label)]
    selector = Selector(query.selector) if query.selector else None
    matchers = selector.matchers if selector else []
    exact = [(each.label, each.value) for each in matchers if each.operator == "=" and each.value]
    find = sa.func.instr if connection.dialect.name == "sqlite" else sa.func.strpos
    # Within JSON text a quote is escaped, so this finds a whole pair and nothing else.
    where += [
        find(column.labels, orjson.dumps(dict([pair])).decode()[1:-1]) > 0 for pair in pairs + exact
    ]
    if selector and len(exact) < len(matchers):
        texts = connection.scalars(sa.select(column.labels).where(*where).distinct())
        chosen = [text for text in texts if selector.matches(orjson.loads(text))]
        listed = (
            sa.func.json_each
            if connection.dialect.name == "sqlite"
            else sa.func.json_array_elements_text
        )
        values = listed(sa.literal(chosen, sa.JSON)).table_valued("value")
        where.append(column.labels.in_(sa.select(values.c.value)))
    return where
