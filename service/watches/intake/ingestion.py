"""The one path by which samples come in: routed, logged, committed, and only then applied."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np
import structlog
from numpy.typing import NDArray

from adesn.service.base.errors import Unavailable
from adesn.service.base.settings import Settings
from adesn.service.incidents.mutes import Mutes
from adesn.service.metrics.protocols import remote_write
from adesn.service.metrics.samples import Batch, Discard, Kind
from adesn.service.storage.database import Database, Sql
from adesn.service.watches.intake.context import Context
from adesn.service.watches.intake.draft import Draft
from adesn.service.watches.intake.routing import Router, Share
from adesn.service.watches.intake.tally import Tally
from adesn.service.watches.intake.waitlist import Waitlist
from adesn.service.watches.rows.alignment import idle_until
from adesn.service.watches.rows.records import new_samples
from adesn.service.watches.rows.timing import HOLD_SECONDS, TAKEN
from adesn.service.watches.spec import WatchSpec
from adesn.service.watches.state import journal
from adesn.service.watches.state.entries import Command, Entry, apply
from adesn.service.watches.state.fleet import Fleet
from adesn.service.watches.state.fleets import Fleets
from adesn.service.watches.state.presence import presence

log = structlog.get_logger(__name__)


@dataclass
class Delivery:
    batch: Batch
    # A watch that takes the whole batch, whatever the selectors say.
    only: int | None = None
    # What was discarded before it reached a series.
    discarded: Counter[Discard] = field(default_factory=Counter)
    # Why some of it must be sent again. The rest will then count as duplicates.
    failure: Unavailable | None = None


class Ingestion:
    def __init__(
        self, database: Database, fleets: Fleets, mutes: Mutes, settings: Settings
    ) -> None:
        self._database = database
        self._fleets = fleets
        self._mutes = mutes
        self._contexts: WeakKeyDictionary[Fleet, Context] = WeakKeyDictionary()
        self._waitlists: WeakKeyDictionary[Fleet, Waitlist] = WeakKeyDictionary()
        self._limits = settings.limits
        self._router = Router(settings.replica_labels)
        self.listening_since = time.time()
        # By watch, with None for samples that reached no watch.
        self.tallies: defaultdict[int | None, Tally] = defaultdict(Tally)

    def ingest(self, deliveries: Sequence[Delivery]) -> None:
        """Store the deliveries in one transaction, as one log entry for each watch."""
        self._fleets.refresh()
        self._router.follow(self._fleets.by_key)
        shares: defaultdict[int, list[tuple[Delivery, Share]]] = defaultdict(list)
        unrouted: Counter[Discard] = Counter()
        for delivery in deliveries:
            delivery.discarded.update(delivery.batch.discarded)
            for share in self._router.split(delivery.batch, delivery.only, delivery.discarded):
                shares[share.watch].append((delivery, share))
            unrouted += delivery.discarded
        for logged in self._log(shares) if shares else ():
            self._apply(*logged)
        self.tallies[None].discarded += unrouted

    def tick(self, fleet: Fleet, commands: Callable[[Sql], list[Command]] = lambda _: []) -> bool:
        """Let time pass for the series that wait for it. False if the watch cannot be locked.

        `commands` is called under the lock, and gives what else to log.
        """
        logged = None
        with self._database.write() as connection:
            sql, now = Sql.within(connection), time.time()
            if not self._fleets.lock(sql, fleet):
                return False
            given = commands(sql)
            if len(slots := np.union1d(overdue(fleet, now), [each.slot for each in given])):
                ticks = new_samples(len(slots))
                ticks["slot"], ticks["time"] = slots, np.nan
                entry = Entry(now, ticks, self.listening_since, commands=given)
                logged = self._append(sql, fleet, entry), entry
        if logged:
            self._apply(fleet, *logged, Counter())
        return True

    def context(self, fleet: Fleet) -> Context:
        return self._contexts.get(fleet) or self._contexts.setdefault(fleet, Context())

    def _append(self, sql: Sql, fleet: Fleet, entry: Entry) -> int:
        self.context(fleet).add_to(entry, fleet, self._mutes.rules(sql))
        return journal.append(sql, fleet, entry)

    def _log(
        self, shares: dict[int, list[tuple[Delivery, Share]]]
    ) -> list[tuple[Fleet, int, Entry | None, Counter[Discard]]]:
        logged: list[tuple[Fleet, int, Entry | None, Counter[Discard]]] = []
        fleets = self._fleets.by_key
        room = self._limits.watched_series - sum(len(fleet.slots) for fleet in fleets.values())
        with self._database.write() as connection:
            sql = Sql.within(connection)
            # In order of key, so that replicas cannot deadlock.
            for key in sorted(shares.keys() & fleets.keys()):
                fleet, (deliveries, own) = fleets[key], zip(*shares[key], strict=True)
                if self._fleets.lock(sql, fleet):
                    waitlist = self._waitlists.setdefault(fleet, Waitlist())
                    draft = Draft(fleet, own, room, waitlist, self._limits)
                    for delivery, discarded in zip(deliveries, draft.discarded, strict=True):
                        delivery.discarded += discarded
                    entry, refused = (
                        draft.entry(self.listening_since),
                        sum(draft.discarded, Counter()),
                    )
                    room -= draft.added
                    seq = self._append(sql, fleet, entry) if len(entry.samples) else 0
                    logged.append((fleet, seq, entry if seq else None, refused))
                elif key in self._fleets.damaged:
                    count = sum(len(share.times) for share in own)
                    logged.append((fleet, 0, None, Counter({Discard.DAMAGED_WATCH: count})))
                elif key in self._fleets.blocked:
                    why = f"Another server holds the watch {fleet.spec.name}. Try again shortly."
                    for delivery in deliveries:
                        delivery.failure = Unavailable(why)
        return logged

    def _apply(
        self, fleet: Fleet, seq: int, entry: Entry | None, refused: Counter[Discard]
    ) -> None:
        accepted = 0
        if entry is not None:
            fleet.lineage.confirm()
            try:
                fates = apply(fleet, seq, entry).tolist()
            except Exception:
                # The entry is stored. Loading the watch again applies it, or shows that it cannot.
                log.exception("samples could not be applied", watch=fleet.spec.name)
                fleet.clear()
                return
            refused.update(dict(zip(Discard, fates, strict=False)))
            accepted = fates[TAKEN]
        self.tallies[fleet.key].count(accepted, refused, len(fleet.slots))


def overdue(fleet: Fleet, now: float) -> NDArray[np.int64]:
    """The slots in which a tick would release a sample, or close a step."""
    series, waiting, step = fleet.series, fleet.waiting, fleet.spec.step_seconds
    slots = [waiting["slot"][np.abs(now - waiting["arrived_at"]) >= HOLD_SECONDS]]
    if len(fleet.groups.parts):
        slots.append(fleet.groups.parts["slot"][fleet.groups.due(series, step, now)])
    if (idle := (series["kind"] == Kind.DELTA) & (series["samples"] > 0) & ~series["ended"]).any():
        idle &= idle_until(series, now, step) >= series["phase"] + (series["index"] + 1) * step
        idle[fleet.groups.parts["slot"]] = False
        if idle.any():
            slots.append(np.flatnonzero(idle & ~presence(series, fleet.spec, now).ended))
    return np.unique(np.concatenate(slots))


def warm_up_intake() -> None:
    """Compile the kernels that take samples in, or load them from the cache."""
    body = remote_write.encode_request([remote_write.encode_labels({"a": "b"})], [1.0], 1.0)
    batch = remote_write.decode(body, len(body) * 10)
    batch.describe(batch.keys[0])
    for aggregate in (None, "sum"):
        fleet = Fleet(0, WatchSpec(name="a", selector="a", aggregate=aggregate), 0)
        apply(fleet, 1, Entry(0.0, new_samples(1), 0.0, [b"{}"], np.zeros((1, 2), np.int64)))
