"""The output of watches and exported sessions, sent by remote write."""

import math
import random
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

import httpx
import numpy as np
import structlog

from adesn.service.app.services import Services
from adesn.service.metrics import prometheus
from adesn.service.metrics.exposition import OUTPUTS, Readings, write_request
from adesn.service.metrics.protocols import remote_write
from adesn.service.sessions.exports import read_sessions

log = structlog.get_logger(__name__)

SERIES_A_BODY = 250
# A refused body is sent again in halves, to find the series at fault, this often in one push.
MOST_SPLITS = 64
# Replies that one series can cause. Thanos says 409, and Prometheus 2 says 500 for some faults.
_REFUSALS = (400, 409, 413, 422, 500)

# A watch's name, or None for the sessions.
Owner = str | None


class _Round:
    """One push. A receiver may drop a whole body for one series in it, as Prometheus does."""

    def __init__(
        self, send: Callable[[bytes], None], now: float, refused: dict[Owner, set[bytes]]
    ) -> None:
        """`refused` are the series that were refused alone. It is kept up to date."""
        self._send = send
        self._now = now
        self._refused = refused
        self._splits = MOST_SPLITS
        self.problems: dict[Owner, str] = {}

    def deliver(self, readings: list[Readings]) -> None:
        """Raises RemoteError if the receiver would take no other body either."""
        usual, suspect = [], []
        for each in readings:
            refused = self._refused.setdefault(_owner(each), set())
            usual.append((each, [at for at, key in enumerate(each.keys) if key not in refused]))
            apart = [at for at, key in enumerate(each.keys) if key in refused] if refused else []
            # In a new order each time, so that the splits reach every one of them in the end.
            suspect.append((each, random.sample(apart, len(apart))))
        for each, places in usual + suspect:
            for at in range(0, len(places), SERIES_A_BODY):
                self._try(each, places[at : at + SERIES_A_BODY])

    def _try(self, readings: Readings, places: list[int]) -> None:
        owner = _owner(readings)
        try:
            self._send(write_request(readings, places, self._now))
        except prometheus.RemoteError as error:
            if error.status not in _REFUSALS:
                raise
            if len(places) == 1:
                self._refused[owner].add(readings.keys[places[0]])
            if len(places) == 1 or not self._splits:
                self.problems.setdefault(owner, str(error))
                return
        else:
            self._refused[owner].difference_update(readings.keys[at] for at in places)
            return
        self._splits -= 1
        self._try(readings, places[: len(places) // 2])
        self._try(readings, places[len(places) // 2 :])


class Pusher:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._settings = services.settings
        self._monitor = services.monitor
        self._watches = services.monitor.watches
        # The series that this replica may have left standing at the receiver.
        self._standing: dict[Owner, set[bytes]] = {}
        self._refused: dict[Owner, set[bytes]] = {}
        self._pushed_at = math.inf

    def push(self) -> None:
        """Send everything that a scrape would show. A push that fails is not repeated."""
        now, interval = time.time(), self._settings.remote_write_seconds
        if self._settings.remote_write_url is None:
            if self._pushed_at < math.inf:
                self._report({}, None)
                self._standing, self._pushed_at = {}, math.inf
        elif self._watches.claim_push(now, interval):
            self._pushed_at = now
            self._push(self._read(), now)
        elif self._standing and now - self._pushed_at > 2 * interval:
            # Another replica has taken over, and knows nothing of what had gone by then.
            self._pushed_at = now
            with suppress(prometheus.RemoteError):
                self._end_vanished(self._read(), now)
                self._standing = {}

    def _read(self) -> list[Readings]:
        watched = self._monitor.call(self._monitor.readings).result()
        return [*watched, read_sessions(self._services.database, self._services.models)]

    def _push(self, readings: list[Readings], now: float) -> None:
        push, failure = _Round(self._send, now, self._refused), None
        for each in readings:
            self._standing.setdefault(_owner(each), set()).update(each.keys)
        try:
            push.deliver(readings)
            self._end_vanished(readings, now)
        except prometheus.RemoteError as error:
            failure = str(error)
        if cause := failure or next(iter(push.problems.values()), None):
            self._services.instruments.failed_pushes.inc()
            log.warning("remote write failed", cause=cause)
        self._report(push.problems, failure)

    def _end_vanished(self, readings: list[Readings], now: float) -> None:
        """Send stale markers for the series that have gone. A refusal of those is no problem."""
        present = {_owner(each): set(each.keys) for each in readings}
        ended = []
        for owner, keys in self._standing.items():
            gone = list(keys - present.get(owner, set()))
            labels = {} if owner is None else {"watch": owner}
            ended.append(Readings(labels, gone, np.full((len(OUTPUTS), len(gone)), np.nan)))
        _Round(self._send, now, self._refused).deliver(ended)
        self._standing = present
        self._refused = {who: self._refused.get(who, set()) & keys for who, keys in present.items()}

    def _report(self, problems: dict[Owner, str], failure: str | None) -> None:
        for record in self._watches.records():
            problem = failure or problems.get(record["name"])
            if record["problems"].get("pushing") != problem:
                self._watches.report(record["key"], "pushing", problem)

    def _send(self, body: bytes) -> None:
        settings = self._settings
        if (url := settings.remote_write_url) is None:
            raise prometheus.RemoteError("`remote_write_url` is no longer set.")
        headers = prometheus.headers(settings.remote_write_token, settings.remote_write_headers)
        with prometheus.explained("`remote_write_url`"):
            self._http.post(
                str(url.get_secret_value()), content=body, headers=headers | remote_write.HEADERS
            ).raise_for_status()

    @cached_property
    def _http(self) -> httpx.Client:
        return prometheus.client()


def _owner(readings: Readings) -> Owner:
    return readings.owner.get("watch")
