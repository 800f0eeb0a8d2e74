"""The output of watches and exported sessions, sent by remote write."""

import time
from functools import cached_property

import httpx
import structlog

from adesn.service.app.services import Services
from adesn.service.metrics import prometheus
from adesn.service.metrics.exposition import write_requests
from adesn.service.metrics.protocols import remote_write
from adesn.service.sessions.exports import read_sessions

log = structlog.get_logger(__name__)


class Pusher:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._settings = services.settings
        self._monitor = services.monitor
        self._watches = services.monitor.watches

    def push(self) -> None:
        """Send everything that a scrape would show. A push that fails is not repeated."""
        now = time.time()
        if not self._watches.claim_push(now, self._settings.remote_write_seconds):
            return
        readings = self._monitor.call(self._monitor.readings).result()
        problem = None
        try:
            for each in [*readings, read_sessions(self._services.database, self._services.models)]:
                for body in write_requests(each, now):
                    self._send(body)
        except prometheus.RemoteError as error:
            problem = str(error)
            self._services.instruments.failed_pushes.inc()
            log.warning("remote write failed", cause=problem)
        for record in self._watches.records():
            if record["problems"].get("pushing") != problem:
                self._watches.report(record["key"], "pushing", problem)

    def _send(self, body: bytes) -> None:
        assert self._settings.remote_write_url is not None
        url = str(self._settings.remote_write_url.get_secret_value())
        with prometheus.explained("`remote_write_url`"):
            self._receiver.post(url, content=body, headers=remote_write.HEADERS).raise_for_status()

    @cached_property
    def _receiver(self) -> httpx.Client:
        return prometheus.client(self._settings.remote_write_token)
