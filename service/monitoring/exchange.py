"""What ADESN does unasked over the network: polling queries, and pushing its output."""

import time
from collections import defaultdict
from functools import cached_property, partial

import httpx
import orjson
import sqlalchemy as sa
import structlog

from adesn.service.monitoring import outputs, prometheus
from adesn.service.monitoring.fleet import series_key
from adesn.service.monitoring.labels import Labels
from adesn.service.monitoring.protocols import remote_write
from adesn.service.monitoring.publishing import read_sessions
from adesn.service.monitoring.samples import Batch, BatchBuilder, Kind
from adesn.service.monitoring.spec import WatchSpec
from adesn.service.services import Services

log = structlog.get_logger(__name__)

# After an outage a poll also asks for the steps that were missed, within these bounds.
MOST_MISSED_STEPS, MOST_POINTS = 1_000, 500_000


class Exchange:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._settings = services.settings
        self._monitor = services.monitor
        self._watches = services.monitor.watches

    def poll(self) -> None:
        """Ask Prometheus each query whose step has come round."""
        for record in self._watches.records():
            if record["spec"]["query"] is None:
                continue
            spec = WatchSpec.model_validate(record["spec"])
            latest = prometheus.last_whole_step(spec.step_seconds)
            if record["polled_step"] < latest and self._watches.claim_poll(record["key"], latest):
                self._poll(record, spec, latest)

    def push(self) -> None:
        """Send everything that a scrape would show. A push that fails is not repeated."""
        now = time.time()
        if not self._watches.claim_push(now, self._settings.remote_write_seconds):
            return
        readings = self._monitor.call(self._monitor.readings).result()
        problem = None
        try:
            for each in [*readings, read_sessions(self._services)]:
                for body in outputs.write_requests(each, now):
                    self._send(body)
        except prometheus.RemoteError as error:
            problem = str(error)
            self._services.metrics.failed_pushes.inc()
            log.warning("remote write failed", cause=problem)
        for record in self._watches.records():
            if record["problems"].get("pushing") != problem:
                self._watches.report(record["key"], "pushing", problem)

    def _poll(self, record: sa.RowMapping, spec: WatchSpec, latest: int) -> None:
        key, step, problem = record["key"], spec.step_seconds, None
        first = self._monitor.call(partial(self._first_missed, key, latest)).result()
        try:
            found = self._source.evaluate(spec.query or "", first * step, latest - first + 1, step)
            pieces = defaultdict(list)
            for labels, points in found:
                pieces[series_key(labels)].append(points)
            self._monitor.write(partial(_batch, pieces), 0, only=key).result()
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

    def _send(self, body: bytes) -> None:
        assert self._settings.remote_write_url is not None
        url = str(self._settings.remote_write_url.get_secret_value())
        with prometheus.explained("`remote_write_url`"):
            self._receiver.post(url, content=body, headers=remote_write.HEADERS).raise_for_status()

    @cached_property
    def _source(self) -> prometheus.Prometheus:
        http = prometheus.client(self._settings.prometheus_token)
        return prometheus.Prometheus(self._settings, http)

    @cached_property
    def _receiver(self) -> httpx.Client:
        return prometheus.client(self._settings.remote_write_token)


def _batch(pieces: dict[bytes, list[prometheus.Points]]) -> Batch:
    builder = BatchBuilder(_describe)
    for key, own in pieces.items():
        for points in own:
            for at, value in points.tolist():
                builder.add(key, at, value)
    return builder.build()


def _describe(key: bytes) -> tuple[Labels, Kind]:
    return orjson.loads(key), Kind.GAUGE
