"""The part of /metrics that is about watches and exported sessions."""

import time
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import orjson
import sqlalchemy as sa
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from adesn.core import Column
from adesn.service.errors import Damaged, Unavailable
from adesn.service.models.store import ModelFile
from adesn.service.models.tables import versions
from adesn.service.monitoring import views
from adesn.service.monitoring.labels import NAME
from adesn.service.monitoring.monitor import Monitor
from adesn.service.monitoring.outputs import Readings
from adesn.service.monitoring.samples import Discard
from adesn.service.monitoring.spec import OUTPUTS
from adesn.service.services import Services
from adesn.service.sessions import journal
from adesn.service.sessions.tables import sessions
from adesn.service.storage.database import Sql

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
        if services.warm.is_set():
            families, readings = monitor.call(look).result(PATIENCE_SECONDS)
            readings += [read_sessions(services)] if forecasts else []
            up = True
    about = "Whether watches and exported sessions could be read for this scrape."
    yield generate_latest(_Families([GaugeMetricFamily("adesn_watches_up", about, up), *families]))
    if forecasts and up:
        yield from monitor.exposition.render(readings)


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


def read_sessions(services: Services) -> Readings:
    """The latest row of each session that was created with `export`: a series for each target."""
    query = sa.select(sessions, versions.c.file, versions.c.sha256).join(versions)
    layouts: dict[ModelFile, journal.Layout] = {}
    keys, columns, now = [], [], time.time()
    with services.database.read() as connection:
        sql = Sql.within(connection)
        for record in connection.execute(query.where(sessions.c.export.is_not(None))).all():
            file = ModelFile(record.file, record.sha256)
            try:
                layout = layouts.get(file) or journal.Layout(services.models.load(file))
                layouts[file] = layout
                rows = journal.between(sql, record.key, layout, record.seq - 1, record.seq)
            except Damaged:
                continue
            age = round(now - (record.stepped_at or record.created_at), 3)
            for target, latest in zip(layout.targets, _latest(layout, rows), strict=True):
                own = {name: value for name, value in record.export.items() if value}
                if "session" in own:
                    own["exported_session"] = own.pop("session")
                keys.append(orjson.dumps({**own, NAME: target, "session": record.id}))
                columns.append([*latest, age, np.nan])
    return Readings({}, keys, np.array(columns).reshape(-1, len(OUTPUTS)).T)


def _latest(layout: journal.Layout, rows: journal.Rows) -> Iterator[list[float]]:
    """For each target: its value, the forecast and band made for that, the score and the alert."""
    before, last = ([[np.nan] * layout.width] * 2 + rows.tolist())[-2:]
    verdict = [last[layout.answer_at + column] for column in (Column.SCORE, Column.ALERT)]
    for place, target in enumerate(layout.targets):
        band = layout.answer_at + Column.PREDICTION + 3 * place
        yield [last[1 + layout.columns.index(target)], *before[band : band + 3], *verdict]
