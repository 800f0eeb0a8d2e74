"""Rows that are not later than a session's last: old ones sent again, or a clock that went back.

Old rows are ignored. But a few new ones in order show that the sender's clock now stands there,
and the session follows it.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from adesn.core import Model
from adesn.core.numeric.memory import Floats
from adesn.core.state.likeness import allowance, nearest, within

CONVINCING_ROWS = 3
# Rows too old to look up count as new if they come as slowly as this share of their own pace.
LIVE_PACE = 0.5
CLEAR_DIFFERENCE = 0.05  # of a usual change, and beyond what rounding explains


@dataclass(slots=True)
class LateRun:
    """The late rows that have come in order since the last accepted one. Kept in memory only."""

    rows: int = 0
    time: float = math.nan
    arrived_at: float = math.nan


class Timed(NamedTuple):
    times: Floats
    values: Floats  # [n, targets]


def find_new_clock(
    run: LateRun,
    model: Model,
    late: Timed,
    known: Timed,
    now: float,
    overlaps: bool,
    present: tuple[float, float] | None,
) -> int | None:
    """The first of some late rows, in order, from which to follow their clock.

    `known` holds the session's recent rows. If the batch `overlaps` them and goes on, other values
    at their times are revisions. Rows at the times of `present` are new, however old they seem.
    """
    times = late.times
    met, same = _look_up(model, late, known)
    new = ~met if overlaps else ~same
    too_old = ~met & ~(times >= np.fmin.reduce(known.times, initial=np.inf))
    if present:
        too_old &= (times < present[0]) | (times > present[1])
    continues = times[0] > run.time
    paced = continues and now - run.arrived_at >= LIVE_PACE * (times[-1] - run.time)
    new[too_old] = paced and not overlaps
    # Rows that fill an old gap are no new clock if most of those after them would be taken twice.
    lead = np.cumsum(np.where(new, 1, -1)[::-1])[::-1]
    streak = run.rows if continues else 0
    for at, is_new in enumerate(new.tolist()):
        streak = streak + 1 if is_new else 0
        if streak >= CONVINCING_ROWS and lead[first := max(at + 1 - streak, 0)] > 0:
            return first
    if too_old.all() and not continues:  # Their pace shows with the next request.
        streak = len(times)
    run.rows, run.time, run.arrived_at = streak, times[-1], now
    return None


def _look_up(
    model: Model, late: Timed, known: Timed
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Whether the session has had a row at each time, and whether with much the same values."""
    order = np.argsort(known.times)[: np.count_nonzero(~np.isnan(known.times))]
    times, values = known.times[order], known.values[order]
    at = nearest(times, late.times, (model.step_seconds or 0.0) / 2)
    met, same = at >= 0, np.zeros(len(at), bool)
    scaling = model.network.parameters["scaling"][list(model.network.layout.shape.target_columns)]
    rounding = allowance(late.values, values, scaling["spread"])
    allowed = np.maximum(rounding, CLEAR_DIFFERENCE * scaling["scale"])
    # After a clock has gone back, several rows have one time.
    rows = np.flatnonzero(met)
    at, ends = (np.searchsorted(times, times[at[rows]], side) for side in ("left", "right"))
    while len(rows):
        ours, theirs = late.values[rows], values[at]
        alike = within(ours, theirs, allowed[rows]) | np.isnan(ours) | np.isnan(theirs)
        same[rows] = alike.all(axis=1)
        more = ~same[rows] & (at + 1 < ends)
        rows, at, ends = rows[more], at[more] + 1, ends[more]
    return met, same
