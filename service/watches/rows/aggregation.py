"""Many series as one. Each *member* makes its own rows, and those are the *parts* of a step.

So a counter becomes a rate before it is added up, and its resets and successors do no harm.
A step closes once every member that is still sending has passed it.
"""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from adesn.core.numeric.jit import entry
from adesn.service.metrics.samples import Kind
from adesn.service.watches.rows.kinds import IS_COUNTER
from adesn.service.watches.rows.records import FIELDS, Records, blank_series, new_samples
from adesn.service.watches.rows.timing import HOLD_SECONDS

Operation = Literal["sum", "mean", "max"]

MEMBER = np.dtype([*FIELDS, ("slot", "i8"), ("id", "u8"), ("born_at", "f8")])
BLANK_MEMBER = blank_series(MEMBER)
# `y` is NaN for a counter that was there in the step, but has no rate yet.
PART = np.dtype([("slot", "i8"), ("index", "i8"), ("y", "f8"), ("arrived_at", "f8")])
# Of an aggregate's own series.
GROUP_FIELDS: list[Any] = [
    ("closed", "i8"),  # The last step, whether or not it gave a row; 0 for none.
    ("parts", "i4"),  # in that step
    ("skipped", "i4"),  # Steps in a row that gave none.
]

LATE_SECONDS = 10.0  # With a step and a half: how long a step waits for a member.
MOST_REACH = 60  # Steps for which a slow member's row stands.
# A sum that lacks more than this share of its members would be a false dip, so it is a gap.
MISSING_SHARE, MOST_SKIPPED = 0.05, 2


class Groups:
    """The members and the open steps of all of a watch's aggregates."""

    def __init__(self) -> None:
        self.members: Records = np.empty(0, MEMBER)
        self.parts: Records = np.empty(0, PART)
        self.places: dict[tuple[int, int], int] = {}

    def within(self, slots: slice) -> tuple[Records, Records]:
        members, parts = (
            each[(slots.start <= each["slot"]) & (each["slot"] < slots.stop)]
            for each in (self.members, self.parts)
        )
        return members, parts

    def add(self, members: Records, parts: Records) -> None:
        names = zip(members["slot"].tolist(), members["id"].tolist(), strict=True)
        self.places.update((name, at) for at, name in enumerate(names, len(self.members)))
        self.members = np.concatenate([self.members, members])
        self.parts = np.concatenate([self.parts, parts])

    def drop(self, slots: Any, members: NDArray[np.bool_] | bool = False) -> None:
        """Forget these aggregates, and these members of any other."""
        gone = np.isin(self.members["slot"], slots) | members
        self.parts = self.parts[~np.isin(self.parts["slot"], slots)]
        if gone.any():
            kept, self.members, self.places = self.members[~gone], self.members[:0], {}
            self.add(kept, self.parts[:0])

    def find(self, series: Records, samples: Records) -> NDArray[np.int64]:
        """The place of each sample's member, which is made if it is new."""
        names = list(zip(samples["slot"].tolist(), samples["member"].tolist(), strict=True))
        if new := {name: at for at, name in enumerate(names) if name not in self.places}:
            members, own = np.repeat(BLANK_MEMBER, len(new)), samples[list(new.values())]
            members["slot"], members["id"] = own["slot"], own["member"]
            members["born_at"] = members["seen_at"] = own["arrived_at"]
            members["kind"] = series["kind"][own["slot"]]
            self.add(members, self.parts[:0])
        return np.array([self.places[name] for name in names], np.int64)

    def contribute(
        self, series: Records, rows: Records, born: NDArray[np.int64], step: float, now: float
    ) -> int:
        """Take members' rows, and note those just `born`. Return how many came too late."""
        members = self.members
        born = born[IS_COUNTER[members["kind"][born]] & (members["samples"][born] > 0)]
        reach = _reach(members, rows["slot"], step)
        starts = np.cumsum(reach) - reach
        parts = np.empty(reach.sum() + len(born), PART)
        parts["slot"] = members["slot"][np.append(np.repeat(rows["slot"], reach), born)]
        parts["index"] = np.append(
            np.repeat(rows["index"] - starts, reach) + np.arange(reach.sum()),
            np.floor(members["first_time"][born] / step + 1e-4),
        )
        parts["y"] = np.append(np.repeat(rows["y"], reach), np.full(len(born), np.nan))
        parts["arrived_at"] = now
        _follow_clocks(series, members, parts)
        late = parts["index"] <= series["closed"][parts["slot"]]
        self.parts = np.concatenate([self.parts, parts[~late]])
        return int(np.count_nonzero(late[starts]))

    def due(self, series: Records, step: float, now: float) -> NDArray[np.bool_]:
        """Which parts belong to steps that can close."""
        reach = _reach(self.members, slice(None), step)
        return _due(series, self.members, reach, self.parts, step, now)

    def close(
        self, series: Records, slots: NDArray[np.int64], how: Operation, step: float, now: float
    ) -> Records:
        """Close what is due among these aggregates. Return each step's value as a sample."""
        due = self.due(series, step, now) & np.isin(self.parts["slot"], slots)
        parts, self.parts = self.parts[due], self.parts[~due]
        # By value too, so that every replica adds them up in one order.
        parts = parts[np.lexsort((parts["y"], parts["index"], parts["slot"]))]
        samples = new_samples(len(parts))
        samples = samples[: _reduce(series, parts, how == "sum", how == "max", step, samples)]
        samples["arrived_at"] = now
        return samples


def _reach(members: Records, places: Any, step: float) -> NDArray[np.int64]:
    """For how many steps a row stands. A delta's gaps are idleness, not its interval."""
    steps = np.clip(np.rint(members["interval"][places] / step), 1, MOST_REACH)
    return np.where(members["kind"][places] == Kind.DELTA, 1, steps).astype(np.int64)


@entry
def _follow_clocks(series: Records, members: Records, parts: Records) -> None:
    """Set an aggregate's clock back where that of every member has been."""
    furthest = np.zeros(len(series), np.int64)
    for member in members:
        furthest[member["slot"]] = max(furthest[member["slot"]], member["index"])
    for part in parts:
        one = series[part["slot"]]
        if furthest[part["slot"]] < one["closed"] - 1 and part["index"] <= one["closed"]:
            one["closed"] = part["index"] - 1


@entry
def _due(
    series: Records,
    members: Records,
    reach: NDArray[np.int64],
    parts: Records,
    step: float,
    now: float,
) -> NDArray[np.bool_]:
    passed, furthest = np.full(len(series), 2**62), np.zeros(len(series), np.int64)
    for at in range(len(members)):
        member = members[at]
        slot, through = member["slot"], member["index"] + reach[at] - 1
        furthest[slot] = max(furthest[slot], member["index"])
        if now - member["born_at"] < HOLD_SECONDS and not series[slot]["closed"]:
            passed[slot] = 0  # Its other members may be on their way.
        elif not member["ended"] and through >= series[slot]["closed"] - reach[at]:
            passed[slot] = min(passed[slot], through)
    last = np.minimum(passed, furthest)
    for part in parts:
        slot, index, waited = part["slot"], part["index"], now - part["arrived_at"]
        overtaken = waited >= HOLD_SECONDS and furthest[slot] >= index + 2
        # A step far ahead of where time has brought the aggregate may be one member's stray.
        one = series[slot]
        due_next = max(one["closed"], (one["sample_time"] + now - waited - one["seen_at"]) / step)
        following = index <= min(due_next + 2, furthest[slot]) or one["kind"] == Kind.DELTA.value
        if overtaken or (following and waited >= 1.5 * step + LATE_SECONDS):
            last[slot] = max(last[slot], index)
    due = np.empty(len(parts), np.bool_)
    for at in range(len(parts)):
        due[at] = parts[at]["index"] <= last[parts[at]["slot"]]
    return due


@entry
def _reduce(
    series: Records, parts: Records, adds: bool, highest: bool, step: float, samples: Records
) -> int:
    count = known = unknown = 0
    total, most = 0.0, -math.inf
    for at in range(len(parts)):
        slot, index, y = parts[at]["slot"], parts[at]["index"], parts[at]["y"]
        if math.isnan(y):
            unknown += 1
        else:
            known, total, most = known + 1, total + y, max(most, y)
        if (
            at + 1 < len(parts)
            and parts[at + 1]["slot"] == slot
            and parts[at + 1]["index"] == index
        ):
            continue
        one = series[slot]
        delta = one["kind"] == Kind.DELTA.value
        short = known < (1 - MISSING_SHARE) * max(one["parts"], known + unknown)
        if not known or (adds and short and not delta and one["skipped"] < MOST_SKIPPED):
            one["skipped"] += 1
        else:
            value = total if adds else most if highest else total / known
            sample, one["skipped"] = samples[count], 0
            sample["slot"], sample["time"], sample["span"] = slot, index * step, step
            sample["value"] = value * step if delta else value
            count += 1
        one["closed"], one["parts"] = index, known + unknown
        known, unknown, total, most = 0, 0, 0.0, -math.inf
    return count
