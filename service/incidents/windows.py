"""The times that a mute covers."""

import math
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from adesn.core.state.clock import DAY, to_local, zone_table

Repeat = Literal["daily", "weekdays", "weekly"]
PERIODS: dict[Repeat, float] = {"daily": DAY, "weekdays": DAY, "weekly": 7 * DAY}
_THURSDAY, _SATURDAY = 3, 5  # 1970 began on a Thursday.


class Window(NamedTuple):
    """From `start` up to `end`, and again at the same times of the zone's clock up to `until`."""

    start: float
    end: float
    repeat: Repeat | None = None
    until: float | None = None
    timezone: str = "UTC"

    @property
    def last(self) -> float:
        return (self.until or math.inf) if self.repeat else self.end

    def covers(self, times: ArrayLike) -> NDArray[np.bool_]:
        times = np.asarray(times, float)
        within: NDArray[np.bool_] = (self.start <= times) & (times < self.last)
        if not self.repeat or not within.any():
            return within
        zone = zone_table(self.timezone)
        start, end = to_local(np.array([self.start, self.end]), zone)
        local = to_local(np.where(within, times, self.start), zone)
        into = (local - start) % PERIODS[self.repeat]
        if self.repeat == "weekdays":
            within &= ((local - into) // DAY + _THURSDAY) % 7 < _SATURDAY
        within &= into < (end - start if end > start else self.end - self.start)
        return within
