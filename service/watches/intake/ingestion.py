"""The one path by which samples come in: routed, logged, committed, and only then applied."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from adesn.service.base.settings import Settings
from adesn.service.metrics.protocols import remote_write
from adesn.service.metrics.samples import STALE_BITS, Batch, Discard, Kind
from adesn.service.storage.database import Database, Sql
from adesn.service.watches.intake.routing import Route, Router, Share
from adesn.service.watches.spec import WatchSpec
from adesn.service.watches.state import journal
from adesn.service.watches.state.alignment import SAMPLE
from adesn.service.watches.state.fleet import Entry, Fleet
from adesn.service.watches.state.fleets import Fleets


@dataclass
class Delivery:
    batch: Batch
    # A watch that takes the whole batch, whatever the selectors say.
    only: int | None = None
    # What was discarded before it reached a series.
    discarded: Counter[Discard] = field(default_factory=Counter)


@dataclass
class Tally:
    """What this process did with the samples that it was sent."""

    accepted: int = 0
    discarded: Counter[Discard] = field(default_factory=Counter)


class Ingestion:
    def __init__(self, database: Database, fleets: Fleets, settings: Settings) -> None:
        self._database = database
        self._fleets = fleets
        self._limits = settings.limits
        self._router = Router(settings.replica_labels)
        # By watch, with None for samples that reached no watch.
        self.tallies: defaultdict[int | None, Tally] = defaultdict(Tally)

    def ingest(self, deliveries: Sequence[Delivery]) -> None:
        """Store the deliveries in one transaction, as one log entry for each watch."""
        self._fleets.refresh()
        self._router.follow(self._fleets.by_key)
        shares: defaultdict[int, list[tuple[Delivery, Share]]] = defaultdict(list)
        refused: defaultdict[int | None, Counter[Discard]] = defaultdict(Counter)
        for delivery in deliveries:
            delivery.discarded.update(delivery.batch.discarded)
            for share in self._router.split(delivery.batch, delivery.only, delivery.discarded):
                shares[share.watch].append((delivery, share))
            refused[None] += delivery.discarded

        for fleet, seq, entry in self._log(shares, refused) if shares else ():
            try:
                counts = fleet.apply(seq, entry).tolist()
            except Exception:
                self._fleets.forget(fleet)
                raise
            self.tallies[fleet.key].accepted += len(entry.samples) - sum(counts)
            refused[fleet.key].update(dict(zip(Discard, counts, strict=True)))
        for key, discarded in refused.items():
            self.tallies[key].discarded += discarded

    def _log(
        self,
        shares: dict[int, list[tuple[Delivery, Share]]],
        refused: defaultdict[int | None, Counter[Discard]],
    ) -> list[tuple[Fleet, int, Entry]]:
        logged = []
        fleets = self._fleets.by_key
        room = self._limits.watched_series - sum(len(fleet.slots) for fleet in fleets.values())
        with self._database.write() as connection:
            sql = Sql.within(connection)
            # In order of key, so that replicas cannot deadlock.
            for key in sorted(shares.keys() & fleets.keys()):
                fleet = fleets[key]
                if key in self._fleets.damaged:
                    refused[key][Discard.DAMAGED_WATCH] += sum(len(s.times) for _, s in shares[key])
                elif journal.lock(sql, fleet):
                    draft = _Draft(fleet, room, self._limits.clock_skew_seconds)
                    for delivery, share in shares[key]:
                        discarded = draft.take(share)
                        delivery.discarded += discarded
                        refused[key] += discarded
                    entry = draft.entry()
                    room -= len(entry.new_keys)
                    if len(entry.samples):
                        logged.append((fleet, journal.append(sql, fleet, entry), entry))
        return logged


class _Draft:
    """A log entry in the making. It gives new series their slots, and leaves the fleet as it is."""

    def __init__(self, fleet: Fleet, room: int, clock_skew: float) -> None:
        self._fleet = fleet
        self._room = min(room, fleet.spec.max_series - len(fleet.slots))
        self._now = time.time()
        self._latest = self._now + clock_skew
        self._new: dict[bytes, tuple[int, Kind]] = {}
        self._parts = [np.empty(0, SAMPLE)]

    def take(self, share: Share) -> Counter[Discard]:
        timely = (share.times >= 0) & (share.times <= self._latest)
        finite = np.isfinite(share.values)
        known = self._fleet.slots.get
        slots = np.array([known(route.key, -1) for route in share.routes])
        if unknown := np.flatnonzero(slots < 0).tolist():
            # Only a usable sample starts a series.
            starting = np.unique(share.owners[timely & finite & (slots[share.owners] < 0)])
            self._start([share.routes[place] for place in starting.tolist()])
            slots[unknown] = [self._new.get(share.routes[at].key, (-1,))[0] for at in unknown]
        slots = slots[share.owners]
        kept = timely & (slots >= 0)
        part = np.empty(kept.sum(), SAMPLE)
        part["slot"], part["time"], part["value"] = (
            slots[kept],
            share.times[kept],
            share.values[kept],
        )
        self._parts.append(part)
        if kept.all():
            return Counter()
        stale = share.values.view(np.uint64) == STALE_BITS
        reasons = np.select(
            [~timely, stale, ~finite],
            [Discard.BAD_TIME, Discard.STALE_MARKER, Discard.NOT_A_NUMBER],
            Discard.SERIES_LIMIT,
        )
        counts = np.bincount(reasons[~kept], minlength=len(Discard)).tolist()
        return Counter(dict(zip(Discard, counts, strict=True)))

    def entry(self) -> Entry:
        samples = np.concatenate(self._parts)
        samples = samples.take(np.lexsort((samples["time"], samples["slot"])))
        slots, kinds = np.array(list(self._new.values()), np.int64).reshape(-1, 2).T
        return Entry(self._now, samples, list(self._new), slots, kinds)

    def _start(self, routes: list[Route]) -> None:
        if len(self._new) >= self._room:
            return
        free = self._fleet.free_slots(len(self._new) + len(routes)).tolist()
        for _, key, kind in routes:
            if key not in self._new and len(self._new) < self._room:
                self._new[key] = (free[len(self._new)], self._kind(kind))

    def _kind(self, sent: Kind) -> Kind:
        told = self._fleet.spec.kind
        if told == "auto" or sent is Kind.DELTA:
            return sent
        return Kind.COUNTER if told == "counter" else Kind.GAUGE


def warm_up_intake() -> None:
    """Compile the kernels that take samples in, or load them from the cache."""
    body = remote_write.encode_request([remote_write.encode_labels({"a": "b"})], [1.0], 1.0)
    batch = remote_write.decode(body, len(body) * 10)
    batch.describe(batch.keys[0])
    fleet, zero = Fleet(0, WatchSpec(name="a", selector="a"), 0), np.zeros(1, np.int64)
    fleet.apply(1, Entry(0.0, np.zeros(1, SAMPLE), [b"{}"], zero, zero))
