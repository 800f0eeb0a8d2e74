"""Watches with a `query`, which is asked of Prometheus each step."""

from collections import defaultdict
from functools import cached_property, partial

import anyio.from_thread
import orjson
import sqlalchemy as sa

from adesn.service.base.settings import Settings
from adesn.service.metrics import prometheus
from adesn.service.metrics.labels import Labels
from adesn.service.metrics.samples import Batch, BatchBuilder, Kind
from adesn.service.watches.monitor import Monitor
from adesn.service.watches.spec import WatchSpec
from adesn.service.watches.state.fleet import series_key

# After an outage a poll also asks for the steps that were missed, within these bounds.
MOST_MISSED_STEPS, MOST_POINTS = 1_000, 500_000


class Poller:
    """For one of anyio's worker threads."""

    def __init__(self, monitor: Monitor, settings: Settings) -> None:
        self._settings = settings
        self._monitor = monitor
        self._watches = monitor.watches

    def poll(self) -> None:
        """Ask Prometheus each query whose step has come round."""
        for record in self._watches.records():
            if record["spec"]["query"] is None:
                continue
            spec = WatchSpec.model_validate(record["spec"])
            latest = prometheus.last_whole_step(spec.step_seconds)
            if record["polled_step"] < latest and self._watches.claim_poll(record["key"], latest):
                self._poll(record, spec, latest)

    def _poll(self, record: sa.RowMapping, spec: WatchSpec, latest: int) -> None:
        key, step, problem = record["key"], spec.step_seconds, None
        first = self._monitor.call(partial(self._first_missed, key, latest)).result()
        try:
            found = self._source.evaluate(spec.query or "", first * step, latest - first + 1, step)
            pieces = defaultdict(list)
            for labels, points in found:
                pieces[series_key(labels)].append(points)
            anyio.from_thread.run(self._monitor.write, partial(_batch, pieces), 0, key)
        except prometheus.RemoteError as error:
            problem = str(error)
        if record["problems"].get("polling") != problem:
            self._watches.report(key, "polling", problem)

    def _first_missed(self, key: int, latest: int) -> int:
        fleet = self._monitor.fleets.by_key.get(key)
        if fleet is None or not fleet.slots:
            return latest
        most = min(MOST_MISSED_STEPS, MOST_POINTS // len(fleet.slots))
        return min(max(int(fleet.series["index"].max()) + 1, latest - most), latest)

    @cached_property
    def _source(self) -> prometheus.Prometheus:
        http = prometheus.client(self._settings.prometheus_token)
        return prometheus.Prometheus(self._settings, http)


def _batch(pieces: dict[bytes, list[prometheus.Points]]) -> Batch:
    builder = BatchBuilder(_describe)
    for key, own in pieces.items():
        for points in own:
            for at, value in points.tolist():
                builder.add(key, at, value)
    return builder.build()


def _describe(key: bytes) -> tuple[Labels, Kind]:
    return orjson.loads(key), Kind.GAUGE
