"""Many series as one. Each *member* makes its own rows, and those are the *parts* of a step.

So a counter becomes a rate before it is added up, and its resets and successors do no harm.
A step closes once every member that is still sending has passed it.
"""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from adesn.core.numeric.jit import compiled, entry
from adesn.service.metrics.samples import Kind
from adesn.service.watches.rows import members as membership
from adesn.service.watches.rows.kinds import IS_COUNTER
from adesn.service.watches.rows.members import MEMBER_SECONDS, first_index
from adesn.service.watches.rows.records import FIELDS, Records, blank_series, new_samples

Operation = Literal["sum", "mean", "max"]

MEMBER = np.dtype([*FIELDS, ("slot", "i8"), ("id", "u8"), ("born_at", "f8")])
BLANK_MEMBER = blank_series(MEMBER)
PART = np.dtype(
    [
        ("slot", "i8"),
        ("index", "i8"),
        ("member", "u8"),
        ("y", "f8"),  # NaN for a counter that was there in the step, but has no rate yet.
        ("arrived_at", "f8"),
        ("joins", "?"),  # It comes of its member's first sample.
    ]
)
# Of an aggregate's own series.
GROUP_FIELDS: list[Any] = [
    ("closed", "i8"),  # The last step, whether or not it gave a row; 0 for none.
    ("parts", "i4"),  # that counted in that step
    ("opens", "i8"),  # The first step that may give a row.
    ("skipped", "i4"),  # Steps in a row that gave none.
]

MOST_SPREAD = 600  # Steps over which a delta is spread.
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

    def rewind(self, series: Records, places: NDArray[np.int64], samples: Records) -> None:
        """Start members again whose history follows their only sample. Its part stays."""
        members = self.members
        older = (members["samples"][places] == 1) & (
            samples["time"] < members["first_time"][places]
        )
        if (older := older & (series["closed"][samples["slot"]] == 0)).any():
            own = places[older]
            members["samples"][own], members["phase"][own] = 0, np.nan
            members["born_at"][own] = samples["arrived_at"][older]

    def contribute(
        self, series: Records, rows: Records, born: NDArray[np.int64], step: float, now: float
    ) -> int:
        """Take members' rows, and note those just `born`. Return how many were out of step."""
        members = self.members
        born = born[IS_COUNTER[members["kind"][born]] & (members["samples"][born] > 0)]
        places = np.append(born, rows["slot"])
        firsts = np.floor(members["first_time"][places] / step + 1e-4)
        parts = np.zeros(len(places), PART)
        parts["slot"], parts["member"] = members["slot"][places], members["id"][places]
        parts["index"] = np.append(firsts[: len(born)], rows["index"])
        parts["y"], parts["arrived_at"] = np.append(np.full(len(born), np.nan), rows["y"]), now
        parts["joins"] = (parts["index"] == firsts) & (members["kind"][places] != Kind.DELTA)

        astray = membership.follow_clocks(series, members, parts, step, now)
        reach = membership.reaches(series, members, step)[places]
        late = parts["index"] + reach - 1 <= series["closed"][parts["slot"]]
        # No step can have waited for a member that nobody knew of.
        lost = np.count_nonzero((astray | (late & ~parts["joins"]))[len(born) :])
        reach[astray] = 0
        parts = np.repeat(parts, reach)
        parts["index"] += np.arange(len(parts)) - np.repeat(np.cumsum(reach) - reach, reach)
        parts = parts[parts["index"] > series["closed"][parts["slot"]]]
        self.parts = np.concatenate([self.parts, parts])
        return int(lost)

    def due(self, series: Records, step: float, now: float) -> NDArray[np.bool_]:
        """Which parts belong to steps that can close."""
        reach = membership.reaches(series, self.members, step)
        return membership.due(series, self.members, reach, self.parts, step, now)

    def close(
        self, series: Records, slots: NDArray[np.int64], how: Operation, step: float, now: float
    ) -> Records:
        """Close what is due among these aggregates. Return each step's value as a sample."""
        due = self.due(series, step, now) & np.isin(self.parts["slot"], slots)
        parts, self.parts = self.parts[due], self.parts[~due]
        if len(new := parts["slot"][series["closed"][parts["slot"]] == 0]):
            series["opens"][new] = membership.openings(series, self.members, step)[new]
        # By member too, so that every replica adds them up in one order.
        parts = parts[np.lexsort((parts["member"], parts["index"], parts["slot"]))]
        idlers = self.members[:0]
        if how == "mean" and len(parts):
            idlers = self.members[self.members["kind"] == Kind.DELTA]
            idlers = idlers[np.argsort(idlers["slot"], kind="stable")]
        samples = new_samples(len(parts))
        count = _reduce(series, parts, idlers, how == "sum", how == "max", step, samples)
        samples["arrived_at"] = now
        return samples[:count]


@entry
def _reduce(
    series: Records,
    parts: Records,
    idlers: Records,
    adds: bool,
    highest: bool,
    step: float,
    samples: Records,
) -> int:
    """`idlers`, in order of slot, are members that count towards a mean even with no part."""
    count = start = passed = 0
    for end in range(1, len(parts) + 1):
        slot, index = parts[start]["slot"], parts[start]["index"]
        if end < len(parts) and parts[end]["slot"] == slot and parts[end]["index"] == index:
            continue
        while passed < len(idlers) and idlers[passed]["slot"] < slot:
            passed += 1
        one = series[slot]
        present = _present(idlers[passed:], slot, index, step)
        value = _combine(one, parts[start:end], present, adds, highest)
        if not math.isnan(value) and index >= one["opens"]:
            sample = samples[count]
            sample["slot"], sample["time"], sample["span"] = slot, index * step, step
            sample["value"] = value * step if one["kind"] == Kind.DELTA.value else value
            count += 1
        one["closed"], start = index, end
    return count


@compiled
def _present(members: Any, slot: int, index: int, step: float) -> int:
    count = 0
    for member in members:
        if member["slot"] != slot:
            break
        last = member["index"] + (0 if member["ended"] else MEMBER_SECONDS / step)
        count += member["samples"] > 0 and first_index(member, step) <= index <= last
    return count


@compiled
def _combine(one: Any, parts: Any, present: int, adds: bool, highest: bool) -> float:
    """One step's value, or NaN."""
    known = joined = unknown = 0
    total, joined_total, most = 0.0, 0.0, -math.inf
    for at in range(len(parts)):
        y = parts[at]["y"]
        if at + 1 < len(parts) and parts[at + 1]["member"] == parts[at]["member"]:
            continue  # A member's latest row stands.
        if math.isnan(y):
            unknown += 1
        elif adds and parts[at]["joins"]:
            joined, joined_total = joined + 1, joined_total + y
        else:
            known, total, most = known + 1, total + y, max(most, y)
    # In its first step a member only fills a vacancy, since it may replace one that is still here.
    vacant = max(one["parts"] - known, 0) if parts[0]["index"] > one["opens"] else len(parts)
    filled = min(joined, vacant)
    if filled:
        known, total = known + filled, total + joined_total * (filled / joined)
    short = known < (1 - MISSING_SHARE) * max(one["parts"], known + unknown)
    dips = adds and short and one["kind"] != Kind.DELTA.value and one["skipped"] < MOST_SKIPPED
    one["parts"] = known + min(unknown, vacant)
    if dips or not known:
        one["skipped"] += 1
        return math.nan
    one["skipped"] = 0
    if highest:
        return most
    return total if adds else total / max(known, present)
