"""Time rules, shared by training and streaming: zones, steps and calendar months.

A *position* is local time counted in steps. Seasons are cycles of position, which is why they
follow clock changes and survive gaps.
"""

import math
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from adesn.core.numeric.jit import compiled, inlined
from adesn.core.numeric.memory import Floats, Record, float_fields, record

DAY = 86400.0
MONTH = 365.2425 * DAY / 12
MAX_TIME = 1e12  # seconds either side of 1970: about 30,000 years


class Clock(NamedTuple):
    step: float  # seconds; 0 without a time axis
    months: float  # calendar months in a step; 0 for a step of fixed length
    origin: float  # the fraction of a step by which the rows miss whole positions


CLOCK = float_fields(*Clock._fields)
_ZONE_ROW = float_fields("start", "offset")


@lru_cache(maxsize=64)
def zone_table(name: str) -> Floats:
    """Rows of (from this time, this offset) that cover 1970 to 2100. The ends extend for ever."""
    zone = ZoneInfo(name)

    def offset(time: int) -> float:
        shift = datetime.fromtimestamp(time, zone).utcoffset()
        return shift.total_seconds() if shift else 0.0

    rows = [(-math.inf, offset(0))]
    week = 7 * int(DAY)
    for start in range(0, 0 if name == "UTC" else 130 * 365 * int(DAY), week):
        before, after = start, start + week
        if offset(after) == rows[-1][1]:
            continue
        while after - before > 1:
            middle = (before + after) // 2
            before, after = (middle, after) if offset(middle) == rows[-1][1] else (before, middle)
        rows.append((after, offset(after)))
    return np.array(rows)


def to_local(times: Floats, zone: Floats) -> Floats:
    """Epoch seconds plus the offset that held at each."""
    return np.asarray(times + zone[np.searchsorted(zone[:, 0], times, side="right") - 1, 1])


def from_wall_clock(local: Floats, zone: Floats) -> Floats:
    """Epoch seconds of clock readings. In an hour that is repeated, the rows' order decides."""
    if len(local) > 1 and local[0] > local[-1]:
        return from_wall_clock(local[::-1], zone)[::-1]
    starts, offsets = zone.T
    early = local - offsets[np.searchsorted(starts + np.roll(offsets, 1), local, "right") - 1]
    late = local - offsets[np.searchsorted(starts + offsets, local, "right") - 1]
    repeated = np.flatnonzero(late > early)
    for rows in np.split(repeated, np.flatnonzero(np.abs(np.diff(local[repeated])) > DAY) + 1):
        reversals = np.flatnonzero(np.diff(local[rows]) <= 0)
        if len(reversals):
            second_pass = rows[reversals[np.argmin(np.diff(local[rows])[reversals])] + 1 :]
            early[second_pass] = late[second_pass]
    return np.asarray(early)


def infer_clock(times: list[Floats], zone: Floats, step: float | None) -> Clock:
    """From each series' increasing times and the step if it is known."""
    timed = [t for t in times if not np.isnan(t[0])]
    gaps = np.concatenate([np.diff(t) for t in timed]) if timed else np.empty(0)
    if not len(gaps):
        return Clock(step or 0.0, 0.0, 0.0)
    step = step or usual_gap(gaps)
    months = round(step / MONTH)
    if months and abs(step - months * MONTH) < 3.2 * DAY:
        near = gaps[np.abs(gaps - step) < 4 * DAY]
        if np.count_nonzero(np.abs(near - step) > DAY / 2) > 0.1 * len(near):  # not every 30 days
            return Clock(months * MONTH, months, 0.0)
    phases = np.exp(2j * np.pi * (to_local(timed[-1][-1000:], zone) / step % 1))
    return Clock(step, 0.0, float(np.angle(phases.mean()) / (2 * np.pi)))


def usual_gap(gaps: Floats) -> float:
    """The step behind gaps that jitter, and of which some span several steps."""
    middle = float(np.quantile(gaps, 0.4, method="lower"))
    near = gaps[np.abs(gaps - middle) <= 0.5 * middle]
    if np.mean(near == middle) > 0.5 and middle >= 1:
        return round(middle, 6)
    mean = float(near.mean())
    doubt = 3 * float(near.std()) / math.sqrt(len(near)) + 1e-4 * mean
    for unit in (DAY, 3600, 60, 10, 1, 0.1, 0.01, 0.001):
        rounded = round(mean / unit) * unit
        if rounded and abs(rounded - mean) <= doubt:
            return round(rounded, 6)
    return max(mean, 1e-6)


@inlined
def offset_at(plan: Record, time: float) -> float:
    """The zone's offset at a time."""
    low, high = 0, plan.zone_rows
    while high - low > 1:
        middle = (low + high) >> 1
        if record(plan.zone, _ZONE_ROW, middle).start <= time:
            low = middle
        else:
            high = middle
    return record(plan.zone, _ZONE_ROW, low).offset  # type: ignore[no-any-return]


@compiled
def _month_start(month: float) -> float:
    """When a month begins, given as months since January 1970."""
    from_march = month + 1970 * 12 - 2  # so that a leap day is the last day of its year
    year = np.floor(from_march / 12)
    days = 365 * year + np.floor(year / 4) - np.floor(year / 100) + np.floor(year / 400)
    return float(days + np.floor((153 * (from_march - 12 * year) + 2) / 5) - 719468) * DAY


@compiled
def _month_of(local: float) -> float:
    guess = float(np.floor(local / MONTH + 0.5))
    return guess if _month_start(guess) <= local else guess - 1


@compiled
def shift(plan: Record, clock: Record, time: float, steps: float) -> float:
    """The time so many steps later. Steps of whole days or months keep the local time of day."""
    if clock.step < DAY or (clock.months == 0 and clock.step % DAY != 0):
        return time + steps * clock.step  # type: ignore[no-any-return]
    offset = offset_at(plan, time)
    local = time + offset
    if clock.months == 0:
        local += steps * clock.step
    else:
        month = _month_of(local)
        goal = month + steps * clock.months
        last_day = _month_start(goal + 1) - DAY + local % DAY
        if _month_start(month + 1) - local <= DAY:
            local = last_day
        else:
            local = min(last_day, _month_start(goal) + local - _month_start(month))
    return local - offset_at(plan, local - offset)


@inlined
def position(clock: Record, local: float) -> float:
    """Local time in steps, close to a whole number for a row that is on time."""
    if clock.months:
        return float(np.floor(_month_of(local + DAY / 2) / clock.months))
    return local / clock.step - clock.origin  # type: ignore[no-any-return]
