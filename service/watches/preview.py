"""The incidents that other options would have given, found by replaying the history with both."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import orjson

from adesn.core import SEVERITIES, Stream, StreamOptions, explain
from adesn.service.base.clock import moment
from adesn.service.incidents.runs import RUN, follow
from adesn.service.metrics.kinship import digest
from adesn.service.metrics.labels import NAME
from adesn.service.storage.database import Database, Sql
from adesn.service.watches.rows.records import Records
from adesn.service.watches.schemas import Preview, Previewed, PreviewQuery
from adesn.service.watches.spec import WatchSpec
from adesn.service.watches.state import history
from adesn.service.watches.state.fleet import CHUNK, Fleet
from adesn.service.watches.state.series import REPLY


class _Series(NamedTuple):
    key: bytes
    serial: int
    indexes: range
    stream: Stream


class Replay:
    """Made on the fleets' thread, and run on any other."""

    def __init__(self, fleet: Fleet, other: WatchSpec, query: PreviewQuery) -> None:
        self._watch, self._spec, self._other = fleet.key, fleet.spec, other
        slots = np.flatnonzero((fleet.series["version"] > 0) & ~fleet.series["unmatched"])
        self._next = query.page_of([], len(slots)).next_offset
        self._chunks: dict[int, list[_Series]] = {}
        for slot in slots[np.argsort(fleet.keys[slots])][query.window].tolist():
            one = fleet.series[slot]
            indexes = history.latest(one, fleet.spec.history)
            series = _Series(
                fleet.keys[slot], int(one["serial"]), indexes, fleet.streams[slot].copy()
            )
            self._chunks.setdefault(slot // CHUNK, []).append(series)
        self._unsaved = {
            number: bytes(fleet.chunks[number].unsaved_rows) for number in self._chunks
        }

    def run(self, database: Database) -> Preview:
        count = sum(map(len, self._chunks.values()))
        found = Preview(series=count, next_offset=self._next, incidents=[], added=[], removed=[])
        for number, chosen in self._chunks.items():
            wanted = {each.serial: each.indexes for each in chosen}
            with database.read() as connection:
                sql, unsaved = Sql.within(connection), self._unsaved[number]
                past = history.read(sql, self._watch, number, wanted, [], unsaved)
            for each in chosen:
                now, then = (
                    list(self._incidents(each, past[each.serial], spec.stream_options()))
                    for spec in (self._spec, self._other)
                )
                found.incidents += then
                found.added += _only_in(then, now)
                found.removed += _only_in(now, then)
        return found

    def _incidents(
        self, series: _Series, rows: Records, options: StreamOptions
    ) -> Iterator[Previewed]:
        values, times = rows["y"].reshape(-1, 1).copy(), rows["index"] * self._spec.step_seconds
        steps = series.stream.fresh(options).run(values, times, muted=rows["muted"])
        runs = np.zeros(1 + np.count_nonzero(np.diff(steps.alert, prepend=False)), RUN)
        follow(runs, steps.table.view(REPLY).ravel(), 0)
        labels = orjson.loads(series.key)
        metric = labels.pop(NAME, None)
        for run in runs[runs["severity"] > 0]:
            *_, value, expected, _, reason = run["peak"].item()
            yield Previewed(
                series=f"{digest(series.key):016x}",
                metric=metric,
                labels=labels,
                severity=SEVERITIES[run["severity"]],
                first_time=moment(float(run["first"]["time"])),
                last_time=moment(float(run["last"]["time"])),
                reason=explain(reason, metric or self._spec.name, value, expected),
                value=value,
                expected=expected,
                peak_score=run["peak_score"],
            )


def _only_in(some: Sequence[Previewed], others: Sequence[Previewed]) -> list[Previewed]:
    def overlaps(one: Previewed) -> bool:
        return any(o.first_time <= one.last_time and one.first_time <= o.last_time for o in others)

    return [each for each in some if not overlaps(each)]
