"""A log entry in the making. It gives new series their slots, and leaves the fleet as it is."""

import time
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from adesn.service.base.limits import Limits
from adesn.service.metrics.samples import STALE_BITS, Discard, Kind
from adesn.service.watches.intake.routing import Share
from adesn.service.watches.intake.waitlist import Waitlist
from adesn.service.watches.rows.kinds import IS_TOLD
from adesn.service.watches.rows.records import new_samples
from adesn.service.watches.state.entries import Entry, in_order
from adesn.service.watches.state.fleet import Fleet

Slots = NDArray[np.int64]


class Draft:
    def __init__(
        self, fleet: Fleet, shares: Sequence[Share], room: int, waitlist: Waitlist, limits: Limits
    ) -> None:
        """`room` is how many more series the server may hold."""
        self._fleet = fleet
        self._waitlist = waitlist
        self._now = time.time()
        self._latest = self._now + limits.clock_skew_seconds
        self._most_members = limits.watched_series
        self._new: dict[bytes, tuple[int, int]] = {}
        self._told: dict[int, int] = {}
        self._parts = [new_samples(0)]
        self.added = 0
        known = fleet.slots.get
        slots = [np.array([known(key, -1) for key in share.keys]) for share in shares]
        self._start(shares, slots, min(room, fleet.spec.max_series - len(fleet.slots)))
        self.discarded = [self._take(*each) for each in zip(shares, slots, strict=True)]

    def entry(self, listening_since: float) -> Entry:
        samples = in_order(np.concatenate(self._parts[1:] or self._parts))
        new, told = (
            np.array(list(pairs), np.int64).reshape(-1, 2)
            for pairs in (self._new.values(), self._told.items())
        )
        return Entry(self._now, samples, listening_since, list(self._new), new, told)

    def _timely(self, share: Share) -> NDArray[np.bool_]:
        return (share.times >= 0) & (share.times <= self._latest)

    def _start(self, shares: Sequence[Share], slots: Sequence[Slots], room: int) -> None:
        kinds: dict[bytes, int] = {}
        times: dict[bytes, float] = {}
        for share, own in zip(shares, slots, strict=True):
            if own.min() < 0:
                # Only a usable sample starts a series.
                usable = self._timely(share) & np.isfinite(share.values) & (own[share.owners] < 0)
                firsts, sent = np.full(len(own), np.inf), self._kinds(share).tolist()
                np.minimum.at(firsts, share.owners[usable], share.times[usable])
                for at in np.flatnonzero(firsts < np.inf).tolist():
                    key = share.keys[at]  # It may come more than once.
                    kinds[key], times[key] = sent[at], min(firsts[at], times.get(key, np.inf))
        if not kinds:
            return
        self.added = max(min(room, len(kinds)), 0)
        given = dict(zip(kinds, self._fleet.free_slots(self.added).tolist(), strict=False))
        if rest := {key: at for key, at in times.items() if key not in given}:
            given |= self._waitlist.admit(self._fleet, rest, np.concatenate(slots), self._now)
        self._new = {key: (slot, kinds[key]) for key, slot in given.items()}

    def _kinds(self, share: Share) -> NDArray[np.uint8]:
        if (told := self._fleet.spec.kind) == "auto":
            return share.kinds
        own = Kind.COUNTER if told == "counter" else Kind.GAUGE
        return np.where(share.kinds == Kind.DELTA, share.kinds, np.uint8(own))

    def _take(self, share: Share, slots: Slots) -> Counter[Discard]:
        timely = self._timely(share)
        self._note_kinds(share, slots, timely)
        if unknown := np.flatnonzero(slots < 0).tolist():
            slots[unknown] = [self._new.get(share.keys[at], (-1,))[0] for at in unknown]
        groups = self._fleet.groups
        if share.members is not None and len(groups.places) >= self._most_members:
            names = zip(slots.tolist(), share.members.tolist(), strict=True)
            slots = np.where([name in groups.places for name in names], slots, -1)
        part = new_samples(len(timely))
        part["slot"], part["time"], part["value"] = slots[share.owners], share.times, share.values
        if share.spans is not None:
            part["span"] = share.spans
        if share.members is not None:
            part["member"] = share.members[share.owners]
        kept = timely & (part["slot"] >= 0)
        self._parts.append(part if kept.all() else part[kept])
        if kept.all():
            return Counter()
        reasons = np.select(
            [~timely, share.values.view(np.uint64) == STALE_BITS, ~np.isfinite(share.values)],
            [Discard.BAD_TIME, Discard.STALE_MARKER, Discard.NOT_A_NUMBER],
            Discard.SERIES_LIMIT,
        )
        counts = np.bincount(reasons[~kept], minlength=len(Discard)).tolist()
        return Counter(dict(zip(Discard, counts, strict=True)))

    def _note_kinds(self, share: Share, slots: Slots, timely: NDArray[np.bool_]) -> None:
        known = np.flatnonzero(slots >= 0)
        sent, held = self._kinds(share)[known], self._fleet.series["kind"][slots[known]]
        if (differs := sent != held).any():
            # Metadata may only hint at a counter: OpenMetrics names a family without `_total`.
            rising = (held == Kind.UNTYPED) & self._fleet.series["only_rose"][slots[known]]
            likelier = (sent == Kind.LIKELY_COUNTER) & ((held == Kind.POSSIBLE_COUNTER) | rising)
            told = differs & (IS_TOLD[sent] | likelier) & np.isin(known, share.owners[timely])
            self._told.update(zip(slots[known[told]].tolist(), sent[told].tolist(), strict=True))
