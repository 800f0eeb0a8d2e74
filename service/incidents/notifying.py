"""Critical incidents to Alertmanager, which are resent and resolved as Prometheus does it.

Nothing is stored. Every replica posts what the incident store holds, and Alertmanager takes alerts
with equal labels for one. An alert whose end no one reports expires by its `endsAt`.
"""

import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import httpx
import orjson
import sqlalchemy as sa
import structlog
from pydantic import HttpUrl

from adesn.service.base.clock import moment
from adesn.service.base.instruments import Instruments
from adesn.service.base.settings import Settings
from adesn.service.incidents.mutes import Mutes, is_muted
from adesn.service.incidents.schemas import Incident
from adesn.service.incidents.tables import incidents
from adesn.service.incidents.views import describe
from adesn.service.metrics import prometheus
from adesn.service.metrics.exposition import published_labels
from adesn.service.storage.database import Database
from adesn.service.storage.formats import CRITICAL

log = structlog.get_logger(__name__)

ALERTS_A_BODY = 200
INTERVALS_VALID = 4
TIMEOUT_SECONDS = 10
RETRY_SECONDS = 5


@dataclass
class _Alertmanager:
    url: HttpUrl
    # When it last took each alert that it may hold as firing, on the monotonic clock.
    sent: dict[str, float] = field(default_factory=dict)
    retry_at: float = -math.inf

    @property
    def name(self) -> str:
        """Without the credentials and the path, either of which may be secret."""
        return f"{self.url.host}:{self.url.port}"


class Notifier:
    def __init__(
        self, database: Database, mutes: Mutes, instruments: Instruments, settings: Settings
    ) -> None:
        self._database = database
        self._mutes = mutes
        self._failures = instruments.failed_notifications
        self._settings = settings
        self._http = prometheus.client()
        self._receivers: dict[HttpUrl, _Alertmanager] = {}
        # By incident: its alert, less `endsAt`, and when it was last seen to be paging.
        self._alerts: dict[str, dict[str, Any]] = {}
        self._seen_at: dict[str, float] = {}

    def notify(self) -> None:
        """Post whatever is new, due again or over. What fails is left for a later call."""
        urls = [each.get_secret_value() for each in self._settings.alertmanager_url]
        self._receivers = {url: self._receivers.get(url) or _Alertmanager(url) for url in urls}
        paging, now, clock = self._paging(), time.time(), time.monotonic()
        interval = self._settings.alertmanager_seconds
        due = {
            url: {each for each in paging if clock - to.sent.get(each, -math.inf) >= interval}
            for url, to in self._receivers.items()
            if clock >= to.retry_at
        }
        self._describe(list(set[str]().union(*due.values())), now)
        paging &= self._alerts.keys()
        self._seen_at |= dict.fromkeys(paging, now)
        for each, seen_at in list(self._seen_at.items()):
            if now - seen_at > INTERVALS_VALID * interval + RETRY_SECONDS + TIMEOUT_SECONDS:
                self._forget(each)

        with ThreadPoolExecutor() as pool:
            posts = []
            for url, to in self._receivers.items():
                self._failures.labels(to.name)  # A zero, or `increase` would miss the first.
                if url in due:
                    ends = {each: self._seen_at[each] for each in to.sent.keys() - paging}
                    ends |= dict.fromkeys(due[url] & paging, now + INTERVALS_VALID * interval)
                    posts += [pool.submit(self._deliver, to, ends, paging)] if ends else []
        for post in posts:
            post.result()

    def _paging(self) -> set[str]:
        names = ("id", "labels", "abnormal_time", "last_time")
        own = incidents.c.open, incidents.c.severity == CRITICAL, ~incidents.c.muted
        with self._database.read() as connection:
            rows = connection.execute(sa.select(*incidents.c[names]).where(*own)).all()
        # The column lags behind a mute whose window has begun since the incident's last row.
        rules = self._mutes.rules()
        return {
            incident
            for incident, labels, *times in rows
            if not (rules and is_muted(rules, orjson.loads(labels), True, times))
        }

    def _describe(self, ids: list[str], now: float) -> None:
        for some in _batches(ids):
            with self._database.read() as connection:
                found = describe(connection, some)
            for incident in found:
                self._alerts[incident.id] = _alert(incident, self._settings.console_url, now)
                self._seen_at[incident.id] = now

    def _forget(self, incident: str) -> None:
        del self._alerts[incident], self._seen_at[incident]
        for to in self._receivers.values():
            to.sent.pop(incident, None)

    def _deliver(self, to: _Alertmanager, ends: dict[str, float], paging: set[str]) -> None:
        # A post that fails may have arrived, and so may one from before a restart.
        to.sent = dict.fromkeys(ends, -math.inf) | to.sent
        for some in _batches(list(ends)):
            try:
                self._post(to, [self._alerts[one] | {"endsAt": moment(ends[one])} for one in some])
            except prometheus.RemoteError as error:
                self._failures.labels(to.name).inc()
                log.warning("cannot notify", alertmanager=to.name, cause=str(error))
                # With 400 it has taken the valid alerts, and would refuse the others again.
                if error.status != httpx.codes.BAD_REQUEST:
                    pause = min(RETRY_SECONDS, self._settings.alertmanager_seconds)
                    to.retry_at = time.monotonic() + pause
                    return
            for each in some:
                if each in paging:
                    to.sent[each] = time.monotonic()
                else:
                    del to.sent[each]

    def _post(self, to: _Alertmanager, alerts: list[dict[str, Any]]) -> None:
        url = httpx.URL(str(to.url))
        with prometheus.explained("Alertmanager"):
            self._http.post(
                url.copy_with(path=url.path.rstrip("/") + "/api/v2/alerts"),
                content=orjson.dumps(alerts),
                headers={"content-type": "application/json"},
                timeout=TIMEOUT_SECONDS,
            ).raise_for_status()


def _alert(incident: Incident, console: str, now: float) -> dict[str, Any]:
    """Labels identify an alert, so what may change during an incident is an annotation."""
    ours = {"alertname": "AdesnAnomaly", "severity": "critical", "incident": incident.id}
    if incident.watch is None:
        ours["session"] = str(incident.session)
    else:
        ours |= {"watch": incident.watch, "metric": incident.target}
    link = f"{console}/#/incidents/{incident.id}"
    figures = {"value": incident.value, "expected": incident.expected}
    texts = {"summary": incident.reason, "reason": incident.reason, "group": incident.group}
    # Rows may be ahead of the clock, and Alertmanager refuses an alert that ends before it starts.
    began = min(incident.first_time.timestamp(), now) if incident.first_time else now
    return {
        "labels": published_labels(orjson.dumps(incident.labels), ours),
        "annotations": {
            **{name: text for name, text in texts.items() if text},
            **{name: f"{figure:.6g}" for name, figure in figures.items() if figure is not None},
            "link": link,
        },
        "startsAt": moment(began),
        "generatorURL": link,
    }


def _batches(ids: Sequence[str]) -> Iterator[Sequence[str]]:
    return (ids[at : at + ALERTS_A_BODY] for at in range(0, len(ids), ALERTS_A_BODY))
