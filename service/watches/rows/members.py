"""What an aggregate's members say of its time: their pace, their clocks, and which steps are over.

Each function gives a slot an answer that depends on that slot's members alone.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adesn.core.numeric.jit import compiled, entry
from adesn.service.metrics.samples import Kind
from adesn.service.watches.rows.alignment import MOST_GUESSED_STEPS
from adesn.service.watches.rows.records import Records
from adesn.service.watches.rows.timing import HOLD_SECONDS, LEAST_SKEW

LATE_SECONDS = 10.0  # With a step and a half: how long a step waits for a member.
MOST_REACH = 60  # Steps for which a slow member's row stands.
# The longest interval for which a step waits: a delta's, or one that is not known yet.
LONGEST_INTERVAL = 330.0
MEMBER_SECONDS = 3600  # With 20 of its intervals: silence after which a member is forgotten.


@compiled
def first_index(member: Any, step: float) -> int:
    return math.floor(float(member["first_time"]) / step + 1e-4)


@compiled
def _pace(member: Any, step: float) -> float:
    """Its interval, or 0. A delta's gaps may be idleness."""
    if member["kind"] != Kind.DELTA.value:
        return float(member["interval"])
    return float(member["span"]) or min(float(member["interval"]), MOST_GUESSED_STEPS * step)


@compiled
def _steps(pace: float, step: float) -> int:
    return max(math.ceil(min(pace / step - 0.2, MOST_REACH)), 1)


@entry
def _paces(
    series: Records, members: Records, step: float
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """By slot, the shortest and the longest that are known, or 0."""
    shortest, longest = np.zeros(len(series)), np.zeros(len(series))
    for member in members:
        slot, pace = member["slot"], _pace(member, step)
        if pace:
            shortest[slot] = min(shortest[slot] or pace, pace)
            longest[slot] = max(longest[slot], pace)
    return shortest, longest


@entry
def reaches(series: Records, members: Records, step: float) -> NDArray[np.int64]:
    """For how many steps each member's row stands. A delta has a row in each step that it spans."""
    usual, reach = _paces(series, members, step)[0], np.ones(len(members), np.int64)
    for at in range(len(members)):
        if members[at]["kind"] != Kind.DELTA.value:
            reach[at] = _steps(_pace(members[at], step) or usual[members[at]["slot"]], step)
    return reach


@compiled
def _lead(member: Any, step: float) -> float:
    """How far its clock is ahead of the server's, as a share of what causes doubt."""
    return float(member["sample_time"] - member["seen_at"]) / max(step, LEAST_SKEW)


@entry
def follow_clocks(
    series: Records, members: Records, parts: Records, step: float, now: float
) -> NDArray[np.bool_]:
    """Set aggregates' clocks back with their members'. Return which parts are too far ahead.

    The server's clock decides between members, unless most of those that send are ahead of it.
    """
    furthest = np.zeros(len(series), np.int64)
    on_time, ahead = np.zeros(len(series), np.int64), np.zeros(len(series), np.int64)
    for member in members:
        slot, usual = member["slot"], max(_pace(member, step), member["lull"], step)
        furthest[slot] = max(furthest[slot], member["index"])
        sending = not member["ended"] and now - member["seen_at"] < 3 * usual + LEAST_SKEW
        if member["samples"] and sending:
            on_time[slot] += _lead(member, step) < 0.5
            ahead[slot] += _lead(member, step) > 1
    horizon, astray = (now + max(step, LEAST_SKEW)) / step, np.zeros(len(parts), np.bool_)
    for at in range(len(parts)):
        slot, index = parts[at]["slot"], parts[at]["index"]
        one, doubts = series[slot], on_time[slot] >= max(ahead[slot], 1)
        astray[at] = doubts and index > horizon
        went_back = furthest[slot] < one["closed"] - 1 or (doubts and one["closed"] > horizon)
        if went_back and index <= one["closed"] and not astray[at]:
            one["closed"], one["opens"] = index - 1, min(one["opens"], index)
    return astray


@entry
def _gathering(series: Records, members: Records, step: float, now: float) -> NDArray[np.bool_]:
    """Which new aggregates may have members on their way. All show within an interval."""
    just_joined, gone_round = np.zeros(len(series), np.bool_), np.zeros(len(series), np.bool_)
    for member in members:
        slot, age = member["slot"], now - member["born_at"]
        interval = min(_pace(member, step) or LONGEST_INTERVAL, LONGEST_INTERVAL)
        just_joined[slot] |= age < HOLD_SECONDS
        gone_round[slot] |= member["samples"] > 1 or age >= interval
    for slot in range(len(series)):
        just_joined[slot] = not series[slot]["closed"] and (
            just_joined[slot] or not gone_round[slot]
        )
    return just_joined


@entry
def due(
    series: Records,
    members: Records,
    reach: NDArray[np.int64],
    parts: Records,
    step: float,
    now: float,
) -> NDArray[np.bool_]:
    """Which parts belong to steps that can close."""
    passed, furthest = np.full(len(series), 2**62), np.zeros(len(series), np.int64)
    believed, longest = np.zeros(len(series), np.int64), _paces(series, members, step)[1]
    for at in range(len(members)):
        member = members[at]
        slot, through = member["slot"], member["index"] + reach[at] - 1
        furthest[slot] = max(furthest[slot], member["index"])
        if _lead(member, step) <= 1:
            believed[slot] = max(believed[slot], member["index"])
        lags = through < series[slot]["closed"] - reach[at]
        may_wake = member["kind"] == Kind.DELTA.value
        if member["samples"] and not member["ended"] and (may_wake or not lags):
            passed[slot] = min(passed[slot], through)
    last = np.minimum(passed, furthest)
    for part in parts:
        slot, index, waited = part["slot"], part["index"], now - part["arrived_at"]
        # A part from a fast clock hurries nobody: its wait begins when its step does.
        one, age = series[slot], now - index * step if believed[slot] else waited
        delta = one["kind"] == Kind.DELTA.value
        interval = max(min(longest[slot], LONGEST_INTERVAL), step) if delta else step
        patience = interval + 0.5 * step + LATE_SECONDS
        overtaken = waited >= HOLD_SECONDS and believed[slot] > index + interval / step
        # A step far ahead of where time has brought the aggregate may be one member's stray.
        clock = (one["sample_time"] + part["arrived_at"] - one["seen_at"]) / step
        following = index <= min(max(one["closed"], clock) + 2, furthest[slot])
        if age >= patience and (overtaken or (waited >= patience and (following or delta))):
            last[slot] = max(last[slot], index)
    gathering, found = _gathering(series, members, step, now), np.empty(len(parts), np.bool_)
    for at in range(len(parts)):
        slot = parts[at]["slot"]
        found[at] = parts[at]["index"] <= last[slot] and not gathering[slot]
    return found


@entry
def openings(series: Records, members: Records, step: float) -> NDArray[np.int64]:
    """By slot, the first step that has all the members of the first interval."""
    usual, began = _paces(series, members, step)[0], np.full(len(series), np.inf)
    for member in members:
        if member["samples"]:
            began[member["slot"]] = min(began[member["slot"]], member["first_time"])
    opens = np.zeros(len(series), np.int64)
    for member in members:
        slot = member["slot"]
        steps = _steps(usual[slot], step)
        if member["first_time"] < began[slot] + min(usual[slot], steps * step):
            # How long a slow member's first row stands is not known when it comes.
            unknown = steps if steps > 1 and member["kind"] != Kind.DELTA.value else 0
            opens[slot] = max(opens[slot], first_index(member, step) + unknown)
    return opens


@entry
def pass_on(series: Records, members: Records, slots: NDArray[np.int64], step: float) -> None:
    """Give aggregates what their members know of being there, and of being idle."""
    marked, running = np.zeros(len(series)), np.zeros(len(series))
    heard, longest = np.zeros(len(series)), _paces(series, members, step)[1]
    for member in members:
        slot = member["slot"]
        heard[slot] = max(heard[slot], member["heard_at"], member["seen_at"])
        if member["ended"]:
            marked[slot] = max(marked[slot], member["sample_time"])
        elif member["heard_time"]:
            running[slot] = max(running[slot], member["heard_time"] + 2 * max(longest[slot], step))
    for slot in slots:
        one = series[slot]
        one["heard_at"] = max(one["heard_at"], heard[slot])
        if marked[slot] or running[slot]:
            one["ended"], one["span"] = marked[slot] > running[slot], longest[slot]
