"""Rows that are not later than a session's last: old ones sent again, or a clock that went back.

Old rows are ignored. But a few new ones in order show that the sender's clock now stands there,
and the session follows it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from adesn.core.numeric.memory import Floats

CONVINCING_ROWS = 3
# Rows too old to look up count as new if they come as slowly as this share of their own pace.
LIVE_PACE = 0.5


@dataclass(slots=True)
class LateRun:
    """The late rows that have come in order since the last accepted one. Kept in memory only."""

    rows: int = 0
    time: float = math.nan
    arrived_at: float = math.nan


def find_new_clock(
    run: LateRun,
    values: Floats,
    times: Floats,
    now: float,
    known: Callable[[], tuple[Floats, Floats]],
) -> int | None:
    """The first of some late rows, in order, from which to follow their clock.

    `values` are the first target's, and `known` gives the times and values of recent rows.
    """
    known_times, known_values = known()
    new = ~_among(times, values, known_times, known_values)
    too_old = ~(times >= np.fmin.reduce(known_times, initial=np.inf))
    continues = times[0] > run.time
    new[too_old] = False
    if too_old[0] and len(times) < CONVINCING_ROWS:
        new[:] = not continues or now - run.arrived_at >= LIVE_PACE * (times[-1] - run.time)
    streak = run.rows if continues else 0
    for at, is_new in enumerate(new.tolist()):
        streak = streak + 1 if is_new else 0
        if streak >= CONVINCING_ROWS:
            return max(at + 1 - streak, 0)
    run.rows, run.time, run.arrived_at = streak, times[-1], now
    return None


def _among(
    times: Floats, values: Floats, known_times: Floats, known_values: Floats
) -> NDArray[np.bool_]:
    def rows(when: Floats, what: Floats) -> list[tuple[float, float]]:
        return list(zip(when.tolist(), np.nan_to_num(what, nan=np.inf).tolist(), strict=True))

    known = set(rows(known_times, known_values))
    return np.array([row in known for row in rows(times, values)])
