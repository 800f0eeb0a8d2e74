"""The incidents that other options would have given.

A replay knows only the kept history, so it cannot give the true past again. It is run with both
sets of options, and only the difference is applied to the incidents that really were.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson

from adesn.core import SEVERITIES, Stream, StreamOptions, explain
from adesn.core.state.options import OPTIONS, pack_options
from adesn.core.state.reasons import Reason, Severity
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
                for part, runs in zip(
                    (found.incidents, found.added, found.removed),
                    self._compare(each, past[each.serial]),
                    strict=True,
                ):
                    part.extend(self._describe(each, run) for run in runs)
        return found

    def _compare(self, series: _Series, rows: Records) -> tuple[list[Any], ...]:
        """Runs: all those with the other options, those added, and those removed."""
        real, other = self._recorded(rows), self._other.stream_options()
        now, then = (self._replay(series, rows, o) for o in (self._spec.stream_options(), other))
        gone = _apart(now, then)
        kept = _apart([run for run in real if _passes(rows[_span(run)], other)], gone)
        added = [run for run in _apart(then, now + real) if _departed(run, rows)]
        whole = sorted(kept + added, key=lambda run: int(run["first"]["seq"]))
        return whole, added, _apart(real, kept)

    def _recorded(self, rows: Records) -> list[Any]:
        replies = np.zeros(len(rows), REPLY)
        for name in ("alert", "reason", "score"):
            replies["verdict"][name] = rows[name]
        replies["verdict"]["time"] = rows["index"] * self._spec.step_seconds
        replies["judged"]["expected"][:, 0] = rows["expected"]
        replies["blame"]["value"] = rows["y"]
        # Rows of release 0.1.0 alert with no severity.
        replies["blame"]["severity"] = np.where(
            rows["severity"], rows["severity"], Severity.CRITICAL
        )
        return _runs(replies)

    def _replay(self, series: _Series, rows: Records, options: StreamOptions) -> list[Any]:
        values, times = rows["y"].reshape(-1, 1).copy(), rows["index"] * self._spec.step_seconds
        steps = series.stream.fresh(options).run(values, times, muted=rows["muted"])
        return _runs(steps.table.view(REPLY).ravel())

    def _describe(self, series: _Series, run: Any) -> Previewed:
        labels = orjson.loads(series.key)
        metric = labels.pop(NAME, None)
        *_, value, expected, _, reason = run["peak"].item()
        return Previewed(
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


def _runs(replies: Records) -> list[Any]:
    """Each is a RUN, whose `seq` is a place in the rows."""
    edges = np.count_nonzero(np.diff(replies["verdict"]["alert"], prepend=0))
    runs = np.zeros(1 + edges, RUN)
    follow(runs, replies, 0)
    return list(runs[runs["severity"] > 0])


def _span(run: Any) -> slice:
    return slice(int(run["first"]["seq"]), int(run["last"]["seq"]) + 1)


def _apart(some: Sequence[Any], others: Sequence[Any]) -> list[Any]:
    """Those that overlap none of the others."""
    taken = list(map(_span, others))
    return [
        run
        for run, own in zip(some, map(_span, some), strict=True)
        if not any(each.start < own.stop and own.start < each.stop for each in taken)
    ]


def _passes(rows: Records, options: StreamOptions) -> bool:
    """Whether a real incident's rows went the way, and as far, as these options ask."""
    asked = np.array(pack_options(options), OPTIONS)
    away = rows["y"] - rows["expected"]
    distance = away * asked["direction"] if asked["direction"] else np.abs(away)
    least = np.maximum(
        asked["min_deviation"], np.abs(rows["expected"]) * asked["min_percent"] / 100
    )
    invalid = (rows["y"] < asked["valid_min"]) | (rows["y"] > asked["valid_max"])
    return bool((~(distance < least) | invalid).any())


def _departed(run: Any, rows: Records) -> bool:
    """Whether the series' real expectation, which knew more, was missed too."""
    peak = run["peak"]
    replayed, real = (
        abs(peak["value"] - each) for each in (peak["expected"], rows["expected"][peak["seq"]])
    )
    return bool(peak["reason"] == Reason.INVALID or not real < replayed / 2)
