"""A fleet's incidents into the store.

Any replica may write them, under the watch's lock, since all derive the same from the log. They are
written soon after they change, and always before a snapshot lets that part of the log go.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from adesn.service.incidents import writing
from adesn.service.incidents.mutes import Rule
from adesn.service.incidents.writing import Entry, Subject, series_incident_id
from adesn.service.metrics.kinship import digest, identify
from adesn.service.metrics.labels import NAME
from adesn.service.storage.database import Sql
from adesn.service.watches.state.fleet import CHUNK, Closed, Fleet, span
from adesn.service.watches.state.presence import patience, presence


class Recorder:
    """Of one fleet."""

    def __init__(self) -> None:
        self._stopped: set[int] | None = None  # Alerting series that had stopped, as last written.
        self._revised: object = None
        self._counts: dict[int, int] = {}

    def is_behind(self, fleet: Fleet, listening_since: float) -> bool:
        if fleet.closed or fleet.unrecorded.any():
            return True
        return _stopped(fleet, listening_since) != (self._stopped or set())

    def write(
        self,
        sql: Sql,
        fleet: Fleet,
        rules: Sequence[Rule],
        listening_since: float,
        chunk: int | None,
    ) -> Callable[[], None]:
        """Write what has changed, in one chunk or all. Call the result once it is committed."""
        own = slice(None) if chunk is None else span(chunk)
        closed = [each for each in fleet.closed if chunk in (None, each.slot // CHUNK)]
        changed = np.zeros(len(fleet.series), bool)
        changed[own] = fleet.unrecorded[own]
        stopped = self._stopped or set()
        if chunk is None:
            stopped = _stopped(fleet, listening_since)
            changed[
                [slot for slot in stopped ^ (self._stopped or set()) if slot < len(changed)]
            ] = True
        slots = np.flatnonzero(changed)
        slots = slots[fleet.series["run"]["severity"][slots] > 0]
        serials, runs = fleet.series["serial"][slots].tolist(), fleet.series["run"][slots].tolist()
        going = map(Closed, slots.tolist(), serials, fleet.keys[slots].tolist(), runs)
        entries = [self._entry(fleet, each, False) for each in closed]
        entries += [self._entry(fleet, each, each.slot not in stopped) for each in going]
        writing.write(sql, entries, rules)

        def written() -> None:
            fleet.closed = [
                each for each in fleet.closed if chunk not in (None, each.slot // CHUNK)
            ]
            fleet.unrecorded[own], self._stopped = False, stopped

        return written

    def _entry(self, fleet: Fleet, incident: Closed, is_open: bool) -> Entry:
        slot, serial, key, run = incident
        labels, one = fleet.seen_as(key), fleet.series[slot]
        if one["serial"] == serial:
            kin, metric = int(one["kin"]), int(one["metric"])
        else:
            kin, metric = (getattr(identify(orjson.loads(key)), name) for name in ("kin", "metric"))
        # Without instances to compare, its siblings are the watch's other series of its metric.
        counts = self._sizes(fleet)
        kin = kin if counts.get(kin, 0) > 1 else metric
        subject = Subject(
            session=None,
            watch=fleet.key,
            source=fleet.spec.name,
            series=f"{digest(key):016x}",
            chunk=slot // CHUNK,
            serial=serial,
            siblings=max(counts.get(kin, 0) - 1, 0),
            labels=orjson.dumps(labels).decode(),
            targets=[labels.get(NAME, fleet.spec.name)],
            kin=f"{fleet.key:x} {metric:x}/{kin:x}",
        )
        return Entry(incident_id(fleet, slot, serial, run), subject, run, is_open)

    def _sizes(self, fleet: Fleet) -> dict[int, int]:
        """How many running series have each `kin`, and each `metric`."""
        if self._revised is not fleet.revised:
            series = fleet.series
            running = (series["serial"] > 0) & ~presence(series, fleet.spec, time.time()).replaced
            hashes = np.concatenate([series["kin"][running], series["metric"][running]])
            found, counts = np.unique(hashes, return_counts=True)
            self._counts = dict(zip(found.tolist(), counts.tolist(), strict=True))
            self._revised = fleet.revised
        return self._counts


def incident_id(fleet: Fleet, slot: int, serial: int, run: tuple[Any, ...]) -> str:
    *_, (first_index, *_), _, _ = run
    return series_incident_id(fleet.key, slot // CHUNK, serial, first_index)


def _stopped(fleet: Fleet, listening_since: float) -> set[int]:
    """Series whose incident is over because they are. The server's own outage does not count."""
    series, now = fleet.series, time.time()
    alerting: NDArray[np.bool_] = series["run"]["severity"] > 0
    if not alerting.any():
        return set()
    silent, ended, replaced = presence(series, fleet.spec, now)
    heard_out = now - listening_since > patience(series, fleet.spec)
    stopped = alerting & (replaced | series["ended"] | ((silent | ended) & heard_out))
    return set(np.flatnonzero(stopped).tolist())
