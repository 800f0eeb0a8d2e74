"""Watches with a `query`, which is asked of Prometheus each step."""

import asyncio
import math
import time
from collections import defaultdict
from functools import cached_property, partial
from typing import NamedTuple

import anyio.from_thread
import anyio.to_thread
import httpx
import numpy as np
import orjson
import sqlalchemy as sa
import structlog

from adesn.service.base.errors import Unavailable
from adesn.service.base.settings import Settings
from adesn.service.metrics import prometheus
from adesn.service.metrics.labels import Labels
from adesn.service.metrics.samples import STALE, Batch, BatchBuilder, Kind
from adesn.service.watches.monitor import Monitor
from adesn.service.watches.state.fleet import series_key

log = structlog.get_logger(__name__)

# After an outage a poll also asks for the steps that were missed, within these bounds.
MOST_MISSED_STEPS, MOST_POINTS = 1_000, 500_000
MOST_AT_ONCE = 32
# A failed poll is repeated after a step, or after this if that is sooner.
RETRY_SECONDS = 15
HOLD_CHECK_SECONDS = 60


class _Failure(NamedTuple):
    retry_at: float
    # The first step that is still owed, if the poll came as far as asking for any.
    first: int | None


class Poller:
    """Each watch is polled on a thread of its own, so that a slow one holds up no other."""

    def __init__(self, monitor: Monitor, settings: Settings) -> None:
        self._settings = settings
        self._monitor = monitor
        self._watches = monitor.watches
        self._threads = anyio.CapacityLimiter(MOST_AT_ONCE)
        self._running: dict[int, asyncio.Task[None]] = {}
        self._failures: dict[int, _Failure] = {}
        self._held_back, self._hold_checked_at = 0.0, -math.inf

    async def poll(self) -> None:
        """Start to ask each query whose step has come round."""
        records = await anyio.to_thread.run_sync(self._watches.records, abandon_on_cancel=True)
        for deleted in set(self._failures) - {record["key"] for record in records}:
            self._failures.pop(deleted, None)
        for record in records:
            if record["key"] not in self._running and self._is_due(record):
                self._running[record["key"]] = asyncio.create_task(self._run(record))

    def _is_due(self, record: sa.RowMapping) -> bool:
        if record["spec"]["query"] is None:
            return False
        if failure := self._failures.get(record["key"]):
            return time.monotonic() >= failure.retry_at
        latest = prometheus.last_whole_step(record["spec"]["step_seconds"], self._held_back)
        return bool(record["polled_step"] < latest)

    async def _run(self, record: sa.RowMapping) -> None:
        try:
            await anyio.to_thread.run_sync(
                self._poll, record, abandon_on_cancel=True, limiter=self._threads
            )
        except Unavailable:
            pass
        except Exception:
            log.exception("a poll failed", watch=record["name"])
        finally:
            del self._running[record["key"]]

    def _poll(self, record: sa.RowMapping) -> None:
        key, query, step = record["key"], record["spec"]["query"], record["spec"]["step_seconds"]
        owed = failure.first if (failure := self._failures.get(key)) else None
        problem, done = None, False
        try:
            source = prometheus.Prometheus(self._settings, self._http)
            latest = prometheus.last_whole_step(step, self._hold_of(source))
            # A step that this replica has claimed and failed at is still its own.
            if not self._watches.claim_poll(key, latest) and owed is None:
                done = True
                return
            owed = self._monitor.call(partial(self._first_missed, key, latest, owed)).result()
            pieces = defaultdict(list)
            for labels, points in source.evaluate(query, owed * step, latest - owed + 1, step):
                pieces[series_key(labels)].append(points)
            running = self._monitor.call(partial(self._running_keys, key)).result()
            _mark_vanished(pieces, running, latest * step, step)
            anyio.from_thread.run(self._monitor.write, partial(_batch, pieces), 0, key)
            done = True
        except prometheus.RemoteError as error:
            problem = str(error)
        finally:
            if done:
                self._failures.pop(key, None)
            else:
                self._failures[key] = _Failure(time.monotonic() + min(step, RETRY_SECONDS), owed)
        if record["problems"].get("polling") != problem:
            self._watches.report(key, "polling", problem)

    def _hold_of(self, source: prometheus.Prometheus) -> float:
        if time.monotonic() - self._hold_checked_at > HOLD_CHECK_SECONDS:
            self._held_back = source.held_back()
            self._hold_checked_at = time.monotonic()
        return self._held_back

    def _first_missed(self, key: int, latest: int, owed: int | None) -> int:
        fleet = self._monitor.fleets.by_key.get(key)
        if fleet is None or not fleet.slots:
            first, most = latest if owed is None else owed, MOST_MISSED_STEPS
        else:
            first = int(fleet.series["index"].max()) + 1
            most = min(MOST_MISSED_STEPS, MOST_POINTS // len(fleet.slots))
        return min(max(first, latest - most), latest)

    def _running_keys(self, key: int) -> list[bytes]:
        if (fleet := self._monitor.fleets.by_key.get(key)) is None:
            return []
        return list(fleet.keys[(fleet.series["serial"] > 0) & ~fleet.series["ended"]])

    @cached_property
    def _http(self) -> httpx.Client:
        return prometheus.client()


def _mark_vanished(
    pieces: dict[bytes, list[prometheus.Points]], running: list[bytes], time: float, step: float
) -> None:
    """Give a stale marker to each result that is not there at `time`, as a recording rule would."""
    marker = np.array([[time, STALE]])
    for key in [*pieces, *(key for key in running if key not in pieces)]:
        own = pieces.setdefault(key, [])
        if not any(len(points) and points[-1, 0] > time - step / 2 for points in own):
            own.append(marker)


def _batch(pieces: dict[bytes, list[prometheus.Points]]) -> Batch:
    builder = BatchBuilder(_describe)
    for key, own in pieces.items():
        for points in own:
            for at, value in points.tolist():
                builder.add(key, at, value)
    return builder.build()


def _describe(key: bytes) -> tuple[Labels, Kind]:
    return orjson.loads(key), Kind.GAUGE
