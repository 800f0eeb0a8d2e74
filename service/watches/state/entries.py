"""An entry of a watch's log, and what it does to a fleet. Nothing here reads a clock.

Chunks are saved apart, so each must end up the same whichever others the entry is applied to.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from adesn.core.state.fields import blank_record, load_records
from adesn.service.incidents.schemas import Verdict
from adesn.service.incidents.windows import Window
from adesn.service.metrics.samples import Discard
from adesn.service.storage.formats import WATCH_LOG
from adesn.service.watches.rows import kinds, members, past, peers
from adesn.service.watches.rows.aggregation import MOST_SPREAD
from adesn.service.watches.rows.alignment import align
from adesn.service.watches.rows.records import BLANK_SAMPLE, Records, Rules
from adesn.service.watches.rows.timing import HELD, PAST, SETS_CLOCK, TAKEN
from adesn.service.watches.state.fleet import CHUNK, Fleet

Fates = NDArray[np.int64]  # How many samples met each fate.


def _no_pairs() -> NDArray[np.int64]:
    return np.empty((0, 2), np.int64)


class Command(NamedTuple):
    """Feedback on an incident, with the figures of its peak, or "relearn"."""

    slot: int
    name: Verdict | Literal["relearn"]
    value: float | None = None
    expected: float | None = None
    is_open: bool = False


@dataclass
class Entry:
    received_at: float
    samples: Records  # In order of slot, member and time.
    listening_since: float = 0.0
    new_keys: list[bytes] = field(default_factory=list)
    # Pairs of a slot and a kind: of each new series, which displaces any that is there,
    new: NDArray[np.int64] = field(default_factory=_no_pairs)
    # and of series whose kind is now better known.
    told: NDArray[np.int64] = field(default_factory=_no_pairs)
    mutes: list[tuple[Window, list[int]]] = field(default_factory=list)  # each with its slots
    levels: Records = field(default_factory=lambda: np.empty(0, peers.LEVEL))
    commands: list[Command] = field(default_factory=list)  # Each one's slot has a tick.

    def dump(self) -> bytes:
        """Columns that say nothing are left out."""
        samples, names = self.samples, ["slot", "time", "value"]
        names += ["member"] * bool(samples["member"].any())
        names += ["span"] * (not np.isnan(samples["span"]).all())
        document = vars(self) | {f"samples.{name}": samples[name] for name in names}
        del document["samples"]
        document["mutes"] = [[*window, slots] for window, slots in self.mutes]
        document["commands"] = list(map(list, self.commands))
        return WATCH_LOG.dump(document)

    @classmethod
    def load(cls, data: bytes) -> Self:
        found = WATCH_LOG.load(data)
        plain = ("received_at", "listening_since", "new_keys", "new", "told")
        samples = load_records(found, "samples", BLANK_SAMPLE)
        return cls(
            samples=samples,
            mutes=[(Window(*window), slots) for *window, slots in found["mutes"]],
            levels=load_records(found, "levels", blank_record(peers.LEVEL)),
            commands=[Command(*each) for each in found["commands"]],
            **{name: found[name] for name in plain},
        )


def apply(fleet: Fleet, seq: int, entry: Entry) -> Fates:
    """Apply an entry to the chunks whose snapshots lack it."""
    fleet.make_room(int(entry.samples["slot"][-1]) // CHUNK)
    _name_series(fleet, seq, entry)
    samples, spec = fleet.note_unsaved(seq, entry.samples), fleet.spec
    samples["arrived_at"] = entry.received_at
    rules = Rules(spec.step_seconds, entry.received_at, entry.listening_since, spec.history)
    take = _take_members if spec.aggregate else _take_series
    rows, fates = take(fleet, seq, samples, rules)
    if len(rows):
        levels = peers.levels_at(entry.levels, fleet.series, rows) if len(entry.levels) else None
        fleet.step(rows, _muted(fleet, entry, rows), levels)
    for command in entry.commands:
        if fleet.chunks[command.slot // CHUNK].saved_seq < seq:
            _obey(fleet, command)
    fleet.seq = seq
    return fates


def _muted(fleet: Fleet, entry: Entry, rows: Records) -> NDArray[np.bool_]:
    muted = np.zeros(len(rows), bool)
    for window, slots in entry.mutes:
        times = rows["index"] * fleet.spec.step_seconds + fleet.series["phase"][rows["slot"]]
        muted |= np.isin(rows["slot"], slots) & window.covers(times)
    return muted


def _obey(fleet: Fleet, command: Command) -> None:
    one, stream = fleet.series[command.slot], fleet.streams[command.slot]
    if stream is None:
        return
    if command.name == "relearn":
        # Where the history holds all that it has ever seen, nothing need be carried over.
        one["relearns"] = one["rows"] + one["inherited_rows"] <= fleet.spec.history
        one["outdated"], one["tried_rows"] = True, 0
    else:
        stream.feedback(command.name, None, command.value, command.expected, command.is_open)
        fleet.serve(command.slot, stream)


def _name_series(fleet: Fleet, seq: int, entry: Entry) -> None:
    def lacks(slot: int) -> bool:
        return fleet.chunks[slot // CHUNK].saved_seq < seq

    named = zip(entry.new.tolist(), entry.new_keys, strict=True)
    new = [(slot, kind, key) for (slot, kind), key in named if lacks(slot)]
    if displaced := [slot for slot, _, _ in new if fleet.series["serial"][slot]]:
        fleet.drop(displaced)
    for slot, kind, key in new:
        fleet.add(slot, key, kind, seq, entry.received_at)
    for slot, kind in filter(lambda pair: lacks(pair[0]), entry.told.tolist()):
        if kinds.means_the_same(fleet.series["kind"][slot], kind):
            fleet.series["kind"][slot] = kind
            fleet.groups.members["kind"][fleet.groups.members["slot"] == slot] = kind
        else:
            fleet.restart(slot, kind, seq)


def _take_series(fleet: Fleet, seq: int, samples: Records, rules: Rules) -> tuple[Records, Fates]:
    slots = samples["slot"].astype(np.int64)
    if kinds.weigh(fleet.series, slots, samples):
        _correct_kinds(fleet, seq, slots[kinds.disproved(fleet.series, slots)])
    samples = _with_waiting(fleet, samples)
    rows, fates = align(fleet.series, samples["slot"].astype(np.int64), samples, rules)
    counts = _settle(fleet, samples, fates)
    if counts[PAST]:
        older = samples[fates == PAST]
        for own in np.split(older, np.flatnonzero(np.diff(older["slot"])) + 1):
            taken = _take_past(fleet, own)
            counts[[TAKEN, Discard.OUT_OF_ORDER]] += taken, len(own) - taken
    return rows, counts


def _take_members(fleet: Fleet, seq: int, samples: Records, rules: Rules) -> tuple[Records, Fates]:
    groups, series, how = fleet.groups, fleet.series, fleet.spec.aggregate
    assert how is not None
    slots, ticks = np.unique(samples["slot"]).astype(np.int64), np.isnan(samples["time"])
    ticks, sent = samples[ticks], samples[~ticks]
    places = groups.find(series, sent)
    if kinds.weigh(groups.members, places, sent):
        _correct_kinds(fleet, seq, kinds.outvoted(groups.members, np.unique(sent["slot"])))

    sent = _with_waiting(fleet, samples)
    sent = sent[~np.isnan(sent["time"])]
    places = groups.find(series, sent)
    groups.rewind(series, places, sent)
    born = np.unique(places[groups.members["samples"][places] == 0])
    apart = rules._replace(most_idle=0, bridges=True, most_spread=MOST_SPREAD)
    rows, fates = align(groups.members, places, sent, apart)
    counts = _settle(fleet, sent, fates)
    lost = min(groups.contribute(series, rows, born, rules.step, rules.now), counts[TAKEN])
    counts[Discard.OUT_OF_STEP] += lost + counts[PAST]
    counts[TAKEN] -= lost

    closed = groups.close(series, slots, how, rules.step, rules.now)
    closed = np.concatenate([closed, ticks[~np.isin(ticks["slot"], groups.parts["slot"])]])
    closed = closed[np.argsort(closed["slot"], kind="stable")]
    own = rules._replace(ordered=True, rates=True)
    rows = align(series, closed["slot"].astype(np.int64), closed, own)[0]
    members.pass_on(series, groups.members, slots, rules.step)
    return rows, counts


def _correct_kinds(fleet: Fleet, seq: int, slots: NDArray[np.int64]) -> None:
    for slot in sorted(set(slots.tolist())):
        fleet.restart(slot, kinds.other_guess(fleet.series["kind"][slot]), seq)


def _with_waiting(fleet: Fleet, samples: Records) -> Records:
    """The samples, in order among those of their series that have been waiting."""
    if not len(fleet.waiting) or not (own := np.isin(fleet.waiting["slot"], samples["slot"])).any():
        return samples
    samples, fleet.waiting = np.concatenate([fleet.waiting[own], samples]), fleet.waiting[~own]
    return in_order(samples)


def in_order(samples: Records) -> Records:
    keys = [samples["time"], samples["member"], samples["slot"]]
    return samples.take(np.lexsort(keys if keys[1].any() else keys[::2]))


def _settle(fleet: Fleet, samples: Records, fates: NDArray[np.uint8]) -> Fates:
    counts = np.bincount(fates, minlength=SETS_CLOCK + 1)
    if counts[HELD]:
        fleet.waiting = np.concatenate([fleet.waiting, samples[fates == HELD]])
        fleet.waiting["held"] = 1
    return counts


def _take_past(fleet: Fleet, samples: Records) -> int:
    """Add history that was sent after a young series' first sample. Return how much was new."""
    slot, spec = int(samples["slot"][0]), fleet.spec
    if fleet.series["rows"][slot] >= spec.history:
        return 0
    rows, count = past.take(fleet.series[slot], samples, spec.step_seconds)
    fleet.add_past(slot, rows)
    return count
