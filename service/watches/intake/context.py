"""What an entry's rows are judged in the light of: mutes, and each series' siblings.

It is worked out before the entry is logged, and logged with it, so that a replay needs neither the
mutes of that time nor any other chunk.
"""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from adesn.service.incidents.mutes import Rule
from adesn.service.watches.rows import peers
from adesn.service.watches.rows.alignment import align
from adesn.service.watches.rows.records import Records, Rules
from adesn.service.watches.state.entries import Entry
from adesn.service.watches.state.fleet import Fleet


class Context:
    """Of one fleet."""

    def __init__(self) -> None:
        self._revised: object = None
        self._ranks: NDArray[np.int64] = np.empty(0, np.int64)
        self._witnesses = self._kin = self._ranks
        # For each rule, by slot: the serial of the series that was tested, and whether it matched.
        self._matches: WeakKeyDictionary[Rule, tuple[Records, Records]] = WeakKeyDictionary()

    def add_to(self, entry: Entry, fleet: Fleet, rules: Sequence[Rule]) -> None:
        if rules:
            self._add_mutes(entry, fleet, rules)
        if self._revised is not fleet.revised:
            self._revised, self._ranks = fleet.revised, peers.rank_witnesses(fleet.series)
            self._witnesses = np.flatnonzero(self._ranks >= 0)
            self._kin = fleet.series["kin"][self._witnesses]
        if len(self._witnesses) and not fleet.spec.aggregate:
            entry.levels = self._levels(entry, fleet)

    def selected(self, fleet: Fleet, rule: Rule, slots: NDArray[np.int64]) -> NDArray[np.bool_]:
        size = len(fleet.series)
        if rule not in self._matches or len(self._matches[rule][0]) != size:
            self._matches[rule] = np.zeros(size, np.int64), np.zeros(size, bool)
        serials, matched = self._matches[rule]
        for slot in slots[serials[slots] != fleet.series["serial"][slots]].tolist():
            serials[slot] = fleet.series["serial"][slot]
            matched[slot] = rule.selector.matches(fleet.seen_as(fleet.keys[slot]))
        return np.asarray(matched[slots])

    def _add_mutes(self, entry: Entry, fleet: Fleet, rules: Sequence[Rule]) -> None:
        slots, step = np.unique(entry.samples["slot"]), fleet.spec.step_seconds
        known = np.setdiff1d(slots, entry.new[:, 0])
        series = fleet.series
        # Rows may be closed from a series' last one up to its samples' times, or by a tick's.
        now = series["sample_time"][known] + entry.received_at - series["seen_at"][known]
        times = np.concatenate([entry.samples["time"], series["index"][known] * step, now])
        first, last = np.nanmin(times) - step, np.nanmax(times) + step
        for rule in rules:
            if rule.window.start <= last and rule.window.last > first:
                new = zip(entry.new[:, 0].tolist(), entry.new_keys, strict=True)
                chosen = known[self.selected(fleet, rule, known)].tolist()
                chosen += [slot for slot, key in new if rule.selector.matches(fleet.seen_as(key))]
                if chosen:
                    entry.mutes.append((rule.window, chosen))

    def _levels(self, entry: Entry, fleet: Fleet) -> Records:
        """The witnesses' rows are made here a first time, on copies."""
        samples, spec = entry.samples[entry.samples["slot"] < len(self._ranks)], fleet.spec
        slots = self._witnesses[np.isin(self._kin, fleet.series["kin"][samples["slot"]])]
        if not len(slots):
            return np.empty(0, peers.LEVEL)
        series, samples = fleet.series.take(slots), samples[np.isin(samples["slot"], slots)]
        samples["arrived_at"] = entry.received_at
        rules = Rules(spec.step_seconds, entry.received_at, entry.listening_since, spec.history)
        new, _ = align(series, np.searchsorted(slots, samples["slot"]), samples, rules)
        places = np.concatenate([np.arange(len(slots)), new["slot"]])
        rows = np.empty(len(places), peers.WITNESSED)
        rows["kin"], rows["rank"] = series["kin"][places], self._ranks[slots[places]]
        rows["index"] = np.concatenate([series["row_index"], new["index"]])
        rows["y"] = np.concatenate([series["y"], new["y"]])
        return peers.find_levels(rows[np.isfinite(rows["y"])])
