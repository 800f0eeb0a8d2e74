"""A new series' past, from Prometheus. Raw samples go through the code that live ones do."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson

from adesn.service.base.settings import Settings
from adesn.service.metrics import prometheus
from adesn.service.metrics.kinship import digest
from adesn.service.metrics.prometheus import Points, Prometheus
from adesn.service.watches.rows import kinds
from adesn.service.watches.rows.alignment import EARLY, rows_before
from adesn.service.watches.rows.records import FIELDS, ROW, Records, blank_series, new_samples
from adesn.service.watches.rows.timing import HOLD_SECONDS
from adesn.service.watches.spec import WatchSpec
from adesn.service.watches.state import history
from adesn.service.watches.state.entries import Entry, apply, in_order
from adesn.service.watches.state.fleet import Fleet, series_key

QUERY_POINTS_A_CALL = 1_000_000

_BLANK = blank_series(np.dtype(FIELDS))


class Wanted(NamedTuple):
    """A series, and the indexes of the rows that it lacks."""

    key: bytes
    state: Any
    first: int
    end: int


def fetch(settings: Settings, spec: WatchSpec, wanted: Sequence[Wanted]) -> Iterator[Records]:
    """Each one's rows. Raises RemoteError."""
    way = _evaluated if spec.query else _aggregated if spec.aggregate else _raw
    with prometheus.client() as http:
        yield from way(Prometheus(settings, http), spec, wanted)


def _as_samples(points: Points) -> Records:
    samples = new_samples(len(points))
    samples["time"], samples["value"] = points.T
    return samples


def _raw(source: Prometheus, spec: WatchSpec, wanted: Sequence[Wanted]) -> Iterator[Records]:
    step = spec.step_seconds
    for key, state, first, end in wanted:
        start, stop = (state["phase"] + (index - 1 + EARLY) * step for index in (first - 1, end))
        points = source.samples(orjson.loads(key), max(start, 0), stop)
        samples = _as_samples(points)
        # The series will start again once its live samples show the same, and then ask again.
        yield rows_before(
            state, samples[:0] if _is_no_counter(state, samples) else samples, step, end
        )


def _is_no_counter(state: Any, samples: Records) -> bool:
    """Whether its past shows that a series was wrongly guessed to be one."""
    past, places = np.repeat(_BLANK, 1), np.zeros(len(samples), np.int64)
    past["kind"], past["moved"], past["rises"] = state["kind"], state["moved"], state["rises"]
    doubted = kinds.IS_COUNTER[state["kind"]] and kinds.weigh(past, places, samples)
    return bool(doubted and kinds.disproved(past, places[:1])[0])


def _aggregated(source: Prometheus, spec: WatchSpec, wanted: Sequence[Wanted]) -> Iterator[Records]:
    assert spec.selector is not None
    step, parts = spec.step_seconds, {each.key: [new_samples(0)] for each in wanted}
    start, stop = min(each.first for each in wanted) - 1, max(each.end for each in wanted)
    for labels, points in source.matching(spec.selector, max(start * step, 0), stop * step):
        if (own := parts.get(series_key(spec.aggregate_labels(labels)))) is not None:
            own.append(samples := _as_samples(points))
            samples["member"] = digest(series_key(labels))
    for key, state, *_ in wanted:
        fleet, tick = Fleet(0, spec, 0), new_samples(1)
        tick["time"] = np.nan
        samples = in_order(np.concatenate([*parts.pop(key), tick]))
        apply(fleet, 1, Entry(stop * step, samples, 0.0, [key], np.array([[0, state["kind"]]])))
        # Each tick ends one kind of wait: for skipped samples, for others, and for the last steps.
        for seq in range(2, 5):
            apply(fleet, seq, Entry(stop * step + seq * HOLD_SECONDS, tick))
        past = np.frombuffer(bytes(fleet.chunks[0].unsaved_rows), history.PAST)
        # If the past shows another kind, the series will soon start again, and ask again.
        past = past if fleet.series["kind"][0] == state["kind"] else past[:0]
        yield _as_rows(past["index"], past["y"])


def _evaluated(source: Prometheus, spec: WatchSpec, wanted: Sequence[Wanted]) -> Iterator[Records]:
    """An expression cannot be narrowed to some of its series, so it is asked once."""
    assert spec.query is not None
    step, keys, pieces = spec.step_seconds, {each.key for each in wanted}, defaultdict(list)
    first = max(each.end for each in wanted) - spec.history
    page = min(max(QUERY_POINTS_A_CALL // spec.max_series, 1), prometheus.POINTS_A_CALL)
    for labels, points in source.evaluate(spec.query, first * step, spec.history, step, page):
        if (key := series_key(labels)) in keys:
            pieces[key].append(points)
    for each in wanted:
        yield _as_rows(*prometheus.as_rows(pieces[each.key], 0, step).T)


def _as_rows(indexes: Records, values: Records) -> Records:
    rows = np.zeros(len(indexes), ROW)
    rows["index"], rows["y"] = indexes, values
    return rows
