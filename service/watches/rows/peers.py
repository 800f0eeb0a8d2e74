"""What a series' like siblings are doing: at each step, the median of a few of them."""

import math

import numpy as np
from numpy.typing import NDArray

from adesn.core.numeric.jit import entry
from adesn.core.numeric.memory import Floats
from adesn.service.watches.rows.records import Records

LEVEL = np.dtype([("kin", "u8"), ("index", "i8"), ("y", "f8")])
# A row of a *witness*, which is one of the siblings that stand for all. `rank` says which.
WITNESSED = np.dtype([*LEVEL.descr, ("rank", "i8")])

LEAST_PEERS, MOST_PEERS = 5, 15
ALIKE = 0.5  # Siblings are alike while their interquartile range is under this share of the median.
STALE_STEPS = 1


def rank_witnesses(series: Records) -> NDArray[np.int64]:
    """By slot, which witness of its kin a series is, or -1. The newest are chosen."""
    ranks = np.full(len(series), -1)
    slots = np.flatnonzero((series["version"] > 0) & ~series["ended"])
    slots = slots[np.lexsort((-series["serial"][slots], series["kin"][slots]))]
    _, starts, counts = np.unique(series["kin"][slots], return_index=True, return_counts=True)
    own = np.arange(len(slots)) - np.repeat(starts, counts)
    chosen = (own < MOST_PEERS) & np.repeat(counts >= LEAST_PEERS, counts)
    ranks[slots[chosen]] = own[chosen]
    return ranks


def find_levels(rows: Records) -> Records:
    """The level of each kin at each index that a witness has a row for."""
    levels = np.empty(len(rows), LEVEL)
    return levels[: _find_levels(rows[np.lexsort((rows["index"], rows["kin"]))], levels)]


@entry
def _find_levels(rows: Records, levels: Records) -> int:
    values, indexes, count = np.empty(MOST_PEERS), np.empty(MOST_PEERS, np.int64), 0
    for at in range(len(rows)):
        kin, index = rows[at]["kin"], rows[at]["index"]
        if not at or kin != rows[at - 1]["kin"]:
            indexes[:] = -(2**62)
        values[rows[at]["rank"]], indexes[rows[at]["rank"]] = rows[at]["y"], index
        if at + 1 < len(rows) and rows[at + 1]["kin"] == kin and rows[at + 1]["index"] == index:
            continue
        recent, known = np.empty(MOST_PEERS), 0
        for rank in range(MOST_PEERS):
            if indexes[rank] >= index - STALE_STEPS:
                place, known = known, known + 1
                while place and recent[place - 1] > values[rank]:  # insertion sort
                    recent[place], place = recent[place - 1], place - 1
                recent[place] = values[rank]
        if known >= LEAST_PEERS:
            median = (recent[known // 2] + recent[(known - 1) // 2]) / 2
            if recent[known - 1 - known // 4] - recent[known // 4] <= ALIKE * abs(median):
                levels[count]["kin"], levels[count]["index"], levels[count]["y"] = (
                    kin,
                    index,
                    median,
                )
                count += 1
    return count


@entry
def levels_at(levels: Records, series: Records, rows: Records) -> Floats:
    """For each row, its siblings' level; NaN where there is none."""
    found = np.empty(len(rows))
    for at in range(len(rows)):
        kin, index = series[rows[at]["slot"]]["kin"], rows[at]["index"]
        low, high = 0, len(levels)
        while low < high:
            middle = (low + high) // 2
            level = levels[middle]
            if level["kin"] < kin or (level["kin"] == kin and level["index"] <= index):
                low = middle + 1
            else:
                high = middle
        near = low > 0 and levels[low - 1]["kin"] == kin
        near = near and levels[low - 1]["index"] >= index - STALE_STEPS
        found[at] = levels[low - 1]["y"] if near else math.nan
    return found
