"""Puts rows in time order."""

import numpy as np

from adesn.service.datasets.reading.table import Floats, Indices

HOUR = 3600


def oldest_first(time: Floats, wall_clock: bool) -> tuple[Indices | slice, Floats]:
    """The order of the rows, and their sort keys in that order.

    A key is the row's time, except in the second pass through an hour that the clocks repeat:
    those rows stay behind the first pass, which is all that tells the two apart.
    """
    back = np.count_nonzero(time[1:] < time[:-1])
    if not back:
        return slice(None), time
    order = np.arange(len(time))
    if back > np.count_nonzero(time[1:] > time[:-1]):
        order = order[::-1]
    keys = time[order]
    if wall_clock:
        _unfold(keys)
    by_key = np.argsort(keys, kind="stable")
    return order[by_key], keys[by_key]


def _unfold(keys: Floats) -> None:
    """Squeeze each repeated hour's keys into the last moments of that hour."""
    before, after = keys[:-1], keys[1:]
    drops = np.flatnonzero((before - after >= HOUR / 2) & (before - after < HOUR))
    if len(drops) > 100 + len(keys) // 1000:
        return  # shuffled rows, whose order says nothing
    for drop in drops:
        start = after[drop] // HOUR * HOUR
        month = np.datetime64(int(start), "s").astype("datetime64[M]").astype(int) % 12 + 1
        at_night = (start // HOUR + 1) % 24 <= 4
        if before[drop] < start + HOUR and at_night and month in (2, 3, 4, 9, 10, 11):
            following = after[drop : drop + 100 * HOUR]
            inside = (following >= start) & (following < start + HOUR)
            second = following[: len(inside) if inside.all() else inside.argmin()]
            second[:] = start + HOUR - (start + HOUR - second) * 1e-6


def usual_step(time: Floats) -> float | None:
    """The median distance between different times, taken from the start of a long series."""
    steps = np.diff(time[:200_000])
    steps = steps[steps > 0]
    return round(float(np.quantile(steps, 0.5, method="lower")), 6) or None if len(steps) else None
