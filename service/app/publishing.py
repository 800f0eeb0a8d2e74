"""/metrics, which answers in good time whatever the database and the watches are doing."""

import time
from collections.abc import Iterator
from functools import partial

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from adesn.service.app.services import Services
from adesn.service.metrics.exposition import Readings
from adesn.service.metrics.samples import Discard
from adesn.service.sessions.exports import read_sessions
from adesn.service.watches import views
from adesn.service.watches.monitor import Monitor

# Well within the shipped timeout of 5 s, which has to cover sending the page too.
PATIENCE_SECONDS = 1.5


class _Families(Collector):
    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> list[Metric]:
        return self._families


def scrape(services: Services, forecasts: bool) -> Iterator[bytes]:
    began = time.monotonic()
    deadline = began + PATIENCE_SECONDS
    counted = services.errands.start("records", partial(_count_records, services))
    look = None
    if services.lifecycle.warm.is_set():
        name = "forecasts" if forecasts else "watches"
        look = services.errands.start(name, partial(_look, services, forecasts))(deadline)
    services.instruments.database_up.set((counted(deadline) or 0) >= began)
    families, readings = look or ([], [])
    about = "Whether watches and exported sessions could be read for this scrape."
    up = GaugeMetricFamily("adesn_watches_up", about, look is not None)
    console = GaugeMetricFamily("adesn_console_info", "The `external_url`.", labels=["url"])
    if services.settings.external_url:
        console.add_metric([services.settings.console_url], 1)
    yield generate_latest(services.instruments.registry)
    yield generate_latest(_Families([up, console, *families]))
    if forecasts and look:
        yield from services.exposition.render(readings)


def _count_records(services: Services) -> float:
    """Returns the time at which the database had answered."""
    services.instruments.sessions.set(services.sessions.count())
    services.instruments.workers.set(len(services.jobs.live_workers()))
    for state, count in services.jobs.count_by_state().items():
        services.instruments.jobs.labels(state).set(count)
    return time.monotonic()


def _look(services: Services, forecasts: bool) -> tuple[list[Metric], list[Readings]]:
    monitor = services.monitor
    families, readings = monitor.call(
        lambda: ([*_standing(monitor), _problems(monitor)], monitor.readings() if forecasts else [])
    ).result()
    if forecasts:
        readings.append(read_sessions(services.database, services.models))
    return families, readings


def _problems(monitor: Monitor) -> Metric:
    about = "1 for each of a watch's problems. GET /v1/watches says what it is."
    family = GaugeMetricFamily("adesn_watch_problem", about, labels=["watch", "activity"])
    for name, problems in monitor.problems().items():
        for activity in problems:
            family.add_metric([name, activity], 1)
    return family


def _standing(monitor: Monitor) -> list[Metric]:
    series = GaugeMetricFamily("adesn_watch_series", "Series by state.", labels=["watch", "state"])
    accepted = CounterMetricFamily("adesn_samples", "Samples accepted.", labels=["watch"])
    discarded = CounterMetricFamily(
        "adesn_samples_discarded", "Samples that were not used.", labels=["watch", "reason"]
    )
    tallies = monitor.ingestion.tallies
    owners = {"": tallies[None]}
    for key, fleet in monitor.fleets.by_key.items():
        name, counts = fleet.spec.name, views.count(fleet)
        owners[name] = tallies[key]
        accepted.add_metric([name], tallies[key].accepted)
        for state in views.STATES:
            series.add_metric([name, state], getattr(counts, state))
    for name, tally in owners.items():
        # Zeros too, or `increase` would miss the first.
        for reason in Discard:
            discarded.add_metric([name, reason.name.lower()], tally.discarded[reason])
    return [series, accepted, discarded]
