"""The part of /metrics that is about watches and exported sessions."""

from collections.abc import Iterator
from contextlib import suppress

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from adesn.service.app.services import Services
from adesn.service.base.errors import Unavailable
from adesn.service.metrics.exposition import Readings
from adesn.service.metrics.samples import Discard
from adesn.service.sessions.exports import read_sessions
from adesn.service.watches import views
from adesn.service.watches.monitor import Monitor

# Half of a scrape's usual timeout. While a large fleet loads, the rest of /metrics still answers.
PATIENCE_SECONDS = 5


class _Families(Collector):
    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> list[Metric]:
        return self._families


def scrape(services: Services, forecasts: bool) -> Iterator[bytes]:
    monitor = services.monitor
    families: list[Metric] = []
    readings: list[Readings] = []

    def look() -> tuple[list[Metric], list[Readings]]:
        return _standing(monitor), monitor.readings() if forecasts else []

    up = False
    with suppress(Unavailable, TimeoutError):
        if services.lifecycle.warm.is_set():
            families, readings = monitor.call(look).result(PATIENCE_SECONDS)
            readings += [read_sessions(services.database, services.models)] if forecasts else []
            up = True
    about = "Whether watches and exported sessions could be read for this scrape."
    yield generate_latest(_Families([GaugeMetricFamily("adesn_watches_up", about, up), *families]))
    if forecasts and up:
        yield from services.exposition.render(readings)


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
