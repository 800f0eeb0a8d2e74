"""What becomes of a sample, going by its time.

One that skips others waits a moment for them. An old one is discarded, unless it shows that the
series' last time was wrong or that its sender's clock has been set.
"""

import math
from typing import Any

from adesn.core.numeric.jit import compiled
from adesn.core.numeric.scalars import median3
from adesn.service.metrics.samples import Discard

# A sample's fate is one of these, or else a `Discard`.
TAKEN, HELD, PAST, TICK, UNDOES_LEAP, SETS_CLOCK = range(len(Discard), len(Discard) + 6)

HOLD_SECONDS = 3.0
HOLE = 1.5  # A gap of this many times the widest recent one may yet be filled.
LEAP = 3.5  # One of this many intervals may be a wrong time.
LEAST_SKEW = 60.0  # Seconds ahead of the server's clock that are no cause for doubt.
CONVINCING_STRAYS = 3
LIVE_PACE = 0.5  # Samples that arrive at this share of their own pace are no replay.


@compiled
def pace(one: Any, step: float) -> float:
    return max(float(one["interval"]), step)


@compiled
def _note_stray(one: Any, sample: Any) -> None:
    time, value = sample["time"], sample["value"]
    if not one["strays"] or time <= one["stray_time"]:
        one["strays"] = one["novelties"] = 0
        one["strays_from"], one["strays_at"] = time, sample["arrived_at"]
    novel = time > one["first_time"] and (value < one["low"] or value > one["high"])
    one["strays"], one["stray_time"] = one["strays"] + 1, time
    one["novelties"] = one["novelties"] + 1 if novel else 0


@compiled
def _late(one: Any, sample: Any) -> int:
    """Retries, and the slower of a pair of senders, come in bursts and bring nothing new."""
    time = sample["time"]
    if time > one["before_leap"]:
        return UNDOES_LEAP
    _note_stray(one, sample)
    waited = sample["arrived_at"] - one["strays_at"]
    live = one["strays"] >= CONVINCING_STRAYS and waited >= LIVE_PACE * (time - one["strays_from"])
    if live or one["novelties"] >= CONVINCING_STRAYS:
        return SETS_CLOCK
    if time < one["first_time"]:
        one["low"], one["high"] = (
            min(one["low"], sample["value"]),
            max(one["high"], sample["value"]),
        )
        return PAST
    return Discard.OUT_OF_ORDER.value


@compiled
def judge(one: Any, sample: Any, rules: Any) -> int:
    """The fate of a sample that has a value, and need not wait."""
    time = sample["time"]
    if not one["samples"]:
        return TAKEN
    if time == one["sample_time"]:
        one["strays"] = 0
        return Discard.DUPLICATE.value
    if time < one["sample_time"]:
        return UNDOES_LEAP if rules.ordered else _late(one, sample)
    if not rules.ordered and is_ahead(one, sample, rules.step):
        _note_stray(one, sample)
        return SETS_CLOCK if one["strays"] >= CONVINCING_STRAYS else Discard.BAD_TIME.value
    return TAKEN


@compiled
def is_ahead(one: Any, sample: Any, step: float) -> bool:
    """Whether a sample leaps past the server's clock."""
    time, arrived, usual = sample["time"], sample["arrived_at"], pace(one, step)
    gained = time - max(one["heard_time"], one["sample_time"]) - (arrived - one["seen_at"])
    return gained > LEAP * usual and time > arrived + max(usual, LEAST_SKEW)  # type: ignore[no-any-return]


@compiled
def must_wait(one: Any, sample: Any, rules: Any) -> bool:
    """Whether the samples that this one skips may still be on their way."""
    if rules.ordered or not one["samples"] or is_ahead(one, sample, rules.step):
        return False
    gap, gaps = sample["time"] - max(one["heard_time"], one["sample_time"]), one["gaps"]
    widest = max(gaps[0], gaps[1], gaps[2]) or rules.step
    waited = rules.now - max(sample["arrived_at"], one["seen_at"])
    return gap > HOLE * widest and 0 <= waited < HOLD_SECONDS  # type: ignore[no-any-return]


@compiled
def _remember(latest: Any, gap: float) -> float:
    latest[2], latest[1], latest[0] = latest[1], latest[0], gap
    return median3(float(latest[0]), float(latest[1]), float(latest[2]))


@compiled
def note_taken(one: Any, sample: Any, fate: int, step: float) -> None:
    time, value, arrived = sample["time"], sample["value"], sample["arrived_at"]
    heard = max(one["heard_time"], one["sample_time"])
    one["before_leap"] = math.nan
    if not one["samples"]:
        one["first_time"] = time
        one["first_value"] = one["low"] = one["high"] = value
    elif fate == TAKEN:
        if time - heard > LEAP * pace(one, step):
            one["before_leap"] = heard
        gap = time - (heard if heard < time else one["sample_time"])
        if not one["interval"]:
            _remember(one["gaps"], gap)
        one["interval"] = _remember(one["gaps"], gap)
        if arrived > one["seen_at"]:
            one["lull"] = _remember(one["lulls"], arrived - one["seen_at"])
    elif time < one["first_time"]:
        one["first_time"], one["first_value"] = time, value
    one["low"], one["high"] = min(one["low"], value), max(one["high"], value)
    one["only_rose"] = not one["samples"] or (one["only_rose"] and value >= one["sample_value"])
    one["samples"] += 1
    one["span"] = sample["span"] if sample["span"] > 0 else 0.0
    one["sample_time"], one["sample_value"], one["heard_time"] = time, value, time
    one["seen_at"], one["ended"], one["strays"] = max(arrived, one["seen_at"]), False, 0
