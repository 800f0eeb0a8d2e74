"""A watch's fleet with no service around it, on a clock that the test moves."""

from collections import Counter

import numpy as np

from adesn.service.metrics.samples import Discard, Kind
from adesn.service.watches.intake.ingestion import overdue
from adesn.service.watches.rows.records import new_samples
from adesn.service.watches.spec import WatchSpec
from adesn.service.watches.state import history
from adesn.service.watches.state.entries import Entry, apply, in_order
from adesn.service.watches.state.fleet import Fleet


class Fed:
    """One series, or one aggregate of members."""

    def __init__(self, kind=Kind.GAUGE, now=1e9, **spec):
        self.fleet = Fleet(0, WatchSpec(name="a", selector="a", **spec), 0)
        self.kind, self.now, self.listening_since, self.discarded = kind, now, 0.0, Counter()

    @property
    def one(self):
        return self.fleet.series[0]

    def send(self, times, values, span=np.nan, member=0):
        samples = new_samples(np.size(times))
        samples["time"], samples["value"] = times, values
        samples["span"], samples["member"] = span, member
        entry = Entry(float(self.now), in_order(samples), self.listening_since)
        if not self.fleet.seq:
            entry.new_keys, entry.new = [b"{}"], np.array([[0, self.kind]])
        fates = apply(self.fleet, self.fleet.seq + 1, Entry.load(entry.dump()))
        self.discarded += Counter(dict(zip(Discard, fates.tolist(), strict=False)))
        return self

    def each(self, times, values, apart=0.0, **options):
        """A request a sample."""
        for time, value in zip(times, np.broadcast_to(values, len(times)), strict=True):
            self.now += apart
            self.send(time, value, **options)
        return self

    def wait(self, seconds=4.0):
        self.now += seconds
        for _ in range(5):
            if len(overdue(self.fleet, self.now)):
                self.send(np.nan, 0)
        assert not len(overdue(self.fleet, self.now))
        return self

    def rows(self):
        """By index, as the history would give them."""
        past = np.frombuffer(bytes(self.fleet.chunks[0].unsaved_rows), history.PAST)
        past = past[(past["serial"] == self.one["serial"]) & (past["index"] <= self.one["index"])]
        return dict(sorted(dict(past[["index", "y"]].tolist()).items()))
