"""The service's own Prometheus metrics. No label holds a user's text."""

from collections.abc import Callable

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "WEBSOCKET"})


class Instruments:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Histogram(
            "adesn_http_request_duration_seconds",
            "Time taken to answer HTTP requests.",
            ["method", "route", "status"],
            buckets=(0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10),
            registry=registry,
        )
        self._observers: dict[tuple[str, str | None, int], Callable[[float], None]] = {}
        self.rows = Counter(
            "adesn_session_rows", "Rows that sessions accepted and stored.", registry=registry
        )
        self.cached_sessions = Gauge(
            "adesn_sessions_cached", "Sessions held in this process's memory.", registry=registry
        )
        self.database_up = Gauge(
            "adesn_database_up", "Whether the database answered this scrape.", registry=registry
        )
        self.sessions = Gauge("adesn_sessions", "Sessions stored.", registry=registry)
        self.jobs = Gauge("adesn_jobs", "Jobs stored, by state.", ["state"], registry=registry)
        self.workers = Gauge("adesn_workers", "Workers with a recent heartbeat.", registry=registry)
        self.failed_pushes = Counter(
            "adesn_remote_write_failures", "Rounds of remote write that failed.", registry=registry
        )
        self.failed_notifications = Counter(
            "adesn_notification_failures",
            "Posts to Alertmanager that failed.",
            ["alertmanager"],
            registry=registry,
        )

    def observe(self, method: str, route: str | None, status: int, seconds: float) -> None:
        key = (method if method in _METHODS else "other", route, status)
        observer = self._observers.get(key)
        if observer is None:
            observer = self._requests.labels(key[0], route or "none", status).observe
            self._observers[key] = observer
        observer(seconds)
