"""History that comes after a series' first sample, in any order.

A series remembers which *stretches* of time it has, so that each row is made and counted once.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from adesn.service.watches.rows.alignment import EARLY, rows_before
from adesn.service.watches.rows.kinds import IS_COUNTER
from adesn.service.watches.rows.records import ROW, Records, new_samples
from adesn.service.watches.rows.timing import HOLE

MOST_STRETCHES = 6  # Past this, the narrowest hole between two is given up.


class Stretch(NamedTuple):
    start: float
    start_value: float
    end: float
    end_value: float


PAST_FIELDS: list[Any] = [
    ("stretches", "u1"),
    *[(f"past_{name}", "f8", MOST_STRETCHES) for name in Stretch._fields],
]


def take(one: Any, samples: Records, step: float) -> tuple[Records, int]:
    """The new rows of samples that are in order, and how many of the samples were new."""
    known, times = _stretches(one), samples["time"]
    live = Stretch(one["first_time"], one["first_value"], math.inf, math.nan)
    found, rows, count = list(known), [np.empty(0, ROW)], 0
    for before, after in zip([None, *known], [*known, live], strict=True):
        own = samples[(times > (before.end if before else -math.inf)) & (times < after.start)]
        if not len(own):
            continue
        count += len(own)
        stretch = Stretch(own["time"][0], own["value"][0], own["time"][-1], own["value"][-1])
        pace = float(np.median(np.diff(own["time"])) if len(own) > 1 else one["interval"])
        near, end, previous = HOLE * max(pace, step), _index(one, after.start, step), None
        if before and (stretch.start - before.end <= near or not pace):
            previous = (before.end, before.end_value)
            stretch = stretch._replace(start=before.end)
        if after.start - stretch.end <= near:
            if IS_COUNTER[one["kind"]] and math.isfinite(after.start_value):
                # The next stretch's first sample had no rate. A later one closes its step.
                edge = new_samples(2)
                edge["time"] = after.start, after.start + 3 * step
                edge["value"] = after.start_value
                own, end = np.concatenate([own, edge]), end + 1
            stretch = stretch._replace(end=after.start)
        rows.append(rows_before(one, own, step, end, previous))
        found.append(stretch)
    _store(one, found)
    return np.concatenate(rows), count


def cover(one: Any, indexes: Records, step: float) -> int:
    """Note rows that were fetched. Return how many of them the series lacked."""
    if not len(indexes):
        return 0
    known, new = _stretches(one), np.ones(len(indexes), bool)
    for each in known:
        new &= (indexes < _index(one, each.start, step)) | (indexes > _index(one, each.end, step))
    start, end = (one["phase"] + step * index for index in (indexes.min(), indexes.max()))
    _store(one, [*known, Stretch(start, math.nan, end, math.nan)])
    return int(np.count_nonzero(new))


def _index(one: Any, time: float, step: float) -> int:
    return math.floor(float(time - one["phase"]) / step + EARLY)


def _stretches(one: Any) -> list[Stretch]:
    columns = (one[f"past_{name}"][: one["stretches"]].tolist() for name in Stretch._fields)
    return list(map(Stretch._make, zip(*columns, strict=True)))


def _store(one: Any, stretches: list[Stretch]) -> None:
    kept = sorted(stretches, key=lambda each: (each.start, each.end))
    while len(kept) > 1:
        hole, at = min((kept[at + 1].start - kept[at].end, at) for at in range(len(kept) - 1))
        if hole > 0 and len(kept) <= MOST_STRETCHES:
            break
        later = kept.pop(at + 1)
        if later.end >= kept[at].end:
            kept[at] = kept[at]._replace(end=later.end, end_value=later.end_value)
    one["stretches"] = len(kept)
    for name in Stretch._fields:
        one[f"past_{name}"][: len(kept)] = [getattr(each, name) for each in kept]
