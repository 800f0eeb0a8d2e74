"""Samples, at whatever times they come, into one row a step.

A series' first sample sets its phase within the step, so steady scrapes never straddle a
boundary. The sample nearest to each later boundary closes a row, at once. A row is the mean of
a gauge's samples since the row before, or the rate a second of a counter or a delta over them.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adesn.core.numeric.jit import compiled, entry
from adesn.service.metrics.samples import STALE_BITS, Discard, Kind
from adesn.service.watches.rows import timing
from adesn.service.watches.rows.kinds import is_counter
from adesn.service.watches.rows.records import FIELDS, ROW, Records, Rules, blank_series
from adesn.service.watches.rows.timing import HELD, SETS_CLOCK, TAKEN, TICK, UNDOES_LEAP

# A sample closes a row if it is early by no more than this share of the gap before it.
EARLY = 0.45
# A hole further from the end of a series' samples than this, and not at their start, is a gap.
MOST_REORDERED = 8
# A delta is taken to have been idle once no point has come for twice its interval and this long.
IDLE_LAG_SECONDS = 10.0
MOST_GUESSED_STEPS = 5  # A longer gap between a delta's points may be idleness, not its interval.
WHOLE_STEP = 0.75  # A delta that spans this share of a step stands for all of it.

_PLAIN = blank_series(np.dtype(FIELDS))


def align(
    series: Records, places: NDArray[np.int64], samples: Records, rules: Rules
) -> tuple[Records, NDArray[np.uint8]]:
    """Give sample i to `series[places[i]]`. They are in order of place, and then of time.

    Returns the rows that were closed, with places as their `slot`, and each sample's fate.
    """
    fates = np.empty(len(samples), np.uint8)
    stale = samples["value"].view(np.uint64) == STALE_BITS
    return _align(series, places, samples, stale, rules, fates), fates


def rows_before(
    one: Any, samples: Records, step: float, end: int, after: tuple[float, float] | None = None
) -> Records:
    """The rows before index `end` that a series would have made of earlier samples, in order.

    `after` is the time and value of the sample before those, if its rows have been made already.
    """
    if not len(samples):
        return np.empty(0, ROW)
    earlier = np.repeat(_PLAIN, 1)
    earlier["kind"], earlier["phase"] = one["kind"], one["phase"]
    if after:
        earlier["samples"], (earlier["sample_time"], earlier["sample_value"]) = 1, after
    first = after[0] if after else samples["time"][0]
    early = EARLY * min(samples["time"][0] - first if after else step, step)
    earlier["index"] = math.floor((first - one["phase"] + early) / step) - (not after)
    most = max(min(end - int(earlier["index"][0]), 100_000), 0)
    rules = Rules(step, 0.0, most_idle=most, ordered=True)
    rows, _ = align(earlier, np.zeros(len(samples), np.int64), samples, rules)
    return rows[rows["index"] < end]


def idle_until(series: Any, now: float, step: float) -> Any:
    """Up to what time, by its sender's clock, a delta that has sent nothing since was idle."""
    interval = np.maximum(np.minimum(series["interval"], MOST_GUESSED_STEPS * step), series["span"])
    lag = 2 * np.maximum(interval, step) + IDLE_LAG_SECONDS
    return series["sample_time"] + (now - series["seen_at"]) - lag


_idle_until = compiled(idle_until)


@entry
def _align(
    series: Records,
    places: NDArray[np.int64],
    samples: Records,
    stale: NDArray[np.bool_],
    rules: Rules,
    fates: NDArray[np.uint8],
) -> Records:
    rows, count, fresh = np.empty(2 * len(samples) + 2, ROW), 0, True
    for i in range(len(samples)):
        place, sample = places[i], samples[i]
        one, time, follows = series[place], sample["time"], i > 0 and places[i - 1] == place
        fresh = fresh or not follows  # None of the series' samples has been taken yet.
        ahead = i + MOST_REORDERED
        may_wait = fresh or sample["held"] or ahead >= len(samples) or places[ahead] != place
        room = 3 + (rules.most_idle + rules.most_spread if one["kind"] == Kind.DELTA.value else 0)
        if count + room > len(rows):
            rows = np.concatenate((rows, np.empty(len(rows) + room, ROW)))
        behind = follows and fates[i - 1] == HELD
        if math.isnan(time):
            fates[i] = TICK
            if one["kind"] == Kind.DELTA.value and one["samples"] and not behind:
                until = _idle_until(one, rules.now, rules.step)
                count = _idle(one, place, until, rules, rows, count)
        elif behind or (may_wait and timing.must_wait(one, sample, rules)):
            fates[i] = HELD
        elif not math.isfinite(sample["value"]):
            fates[i] = Discard.STALE_MARKER.value if stale[i] else Discard.NOT_A_NUMBER.value
            one["ended"] |= stale[i] and time > one["sample_time"]
            if not stale[i] and time > one["heard_time"]:
                one["heard_at"], one["ended"] = sample["arrived_at"], False
            if not timing.is_ahead(one, sample, rules.step):
                one["heard_time"] = max(one["heard_time"], time)
        else:
            fate = fates[i] = timing.judge(one, sample, rules)
            if fate in (TAKEN, UNDOES_LEAP, SETS_CLOCK):
                count = _take(one, place, sample, fate, rules, rows, count)
                timing.note_taken(one, sample, fate, rules.step)
                fates[i], fresh = TAKEN, False
    return rows[:count]


@compiled
def _take(one: Any, place: int, sample: Any, fate: int, rules: Any, rows: Any, count: int) -> int:
    time, step = sample["time"], rules.step
    known = one["samples"] > 0 and fate == TAKEN
    gap = time - one["sample_time"] if known else step
    if fate != TAKEN:
        count = _close(one, place, one["index"] + 1, rows, count)
        one["covered"] = 0.0
    if math.isnan(one["phase"]) or fate == SETS_CLOCK:
        first = math.floor(time / step + 1e-4)  # Rounding must not lose a whole step.
        one["index"], one["phase"] = first - 1, time - first * step
    span = sample["span"] if sample["span"] > 0 else gap if known else math.nan
    if one["kind"] == Kind.DELTA.value and known and span < gap:
        count = _idle(one, place, time - span + EARLY * min(span, step), rules, rows, count)
        if span < WHOLE_STEP * step:
            _absorb(one, 0.0, min(time - span - max(one["covered"], one["sample_time"]), step))
        gap = span
    index = math.floor((time - one["phase"] + EARLY * min(gap, step)) / step)
    if fate != TAKEN:
        one["index"] = index - 1
    span = min(span, gap) if known else span
    if one["kind"] == Kind.DELTA.value and rules.most_spread and span >= WHOLE_STEP * step:
        since = one["index"] + 1 if known else index + 1 - int(span / step + 0.5)
        for spanned in range(max(since, index - rules.most_spread), index):
            _absorb(one, sample["value"] / span, step)
            count = _close(one, place, spanned, rows, count)
    if index > one["index"] + 1:
        count = _close(one, place, one["index"] + 1, rows, count)
    if one["kind"] == Kind.DELTA.value:
        _absorb(one, sample["value"] / span, span)
    elif rules.rates or not is_counter(one["kind"]):
        _absorb(one, sample["value"], 1.0)
    elif known:
        # How much was counted around a reset is unknown, and any guess is a spike or a dip.
        reset = sample["value"] < one["sample_value"]
        if not reset:
            one["rate"] = (sample["value"] - one["sample_value"]) / gap
        if rules.bridges or not reset:
            _absorb(one, one["rate"], gap)
    return _close(one, place, index, rows, count) if index > one["index"] else count


@compiled
def _idle(one: Any, place: int, until: float, rules: Any, rows: Any, count: int) -> int:
    """Close a delta's steps up to a time, with nothing more counted in them."""
    step, phase = rules.step, one["phase"]
    last = math.floor((until - phase) / step)
    if last <= one["index"]:
        return count
    deaf, first = rules.listening_since - one["seen_at"], one["index"] + 2
    if deaf > 0:
        first = math.ceil((one["sample_time"] + deaf - phase) / step) + 1
    if rules.most_idle and first <= one["index"] + 2 - (deaf > 0):
        end = phase + (one["index"] + 1) * step
        _absorb(one, 0.0, end - max(one["covered"], one["sample_time"]))
    count = _close(one, place, one["index"] + 1, rows, count)
    for index in range(max(first, one["index"] + 1, last - rules.most_idle + 1), last + 1):
        _absorb(one, 0.0, step)
        count = _close(one, place, index, rows, count)
    one["index"], one["covered"] = last, phase + last * step
    return count


@compiled
def _absorb(one: Any, value: float, weight: float) -> None:
    if not weight > 0:
        return
    share = weight / (one["weight"] + weight)
    # Rounding must not make a flat series move.
    mean = value if value == one["mean"] else one["mean"] * (1 - share) + value * share
    if math.isfinite(mean):
        one["mean"] = mean
        one["weight"] += weight


@compiled
def _close(one: Any, place: int, index: int, rows: Any, count: int) -> int:
    if one["weight"] > 0:
        rows[count]["slot"], rows[count]["index"], rows[count]["y"] = place, index, one["mean"]
        count += 1
    one["index"], one["mean"], one["weight"] = index, 0.0, 0.0
    return count
