"""The value that a healthy series would have now.

Two estimates are blended by how well each has done: a level with a slope (Holt's method), and the
cycle's tables with an offset. Both learn slowly, and from healthy rows alone.
"""

import math

from adesn.core.baseline import cycle
from adesn.core.numeric.jit import compiled, inlined
from adesn.core.numeric.memory import Record
from adesn.core.numeric.scalars import clip, ewma, flush
from adesn.core.state.detection import Health

FURTHEST = 1e24  # standard units; sums and multiples of it still fit single precision
ROW_SECONDS = 60.0  # what a row counts as without a time axis

LEVEL_SECONDS = 43200.0  # the memory of the level and the offset,
LEVEL_ROWS = 720.0  # or this with short steps and no day
LEAST_LEVEL_ROWS = 12.0
SLOPE_MEMORY = 4.0  # times that of the level
MIDDLE_MEMORY = 14.0
CARRIED = 1 / 6  # a slope is carried on for at most this share of the rows behind it
IDLE_FADE = 3.0  # steps without learning that one healthy row makes up for
SPREAD_MEMORY = 6.0
LEAST_SPREAD_ROWS = 120.0
ZONE_CYCLES = 7.0
ZONE_SHARE = 0.8  # of a zone's own spread, beside that of the whole cycle
REACH = 3.0  # spreads that a Huber step looks at
DOUBTED_EVERY = 8  # of rows that may be the start of a fault, one in so many is learnt from
HURRIED_ROWS = 60.0
PLAIN = 4.0  # a feature of the cycle this many of its misses high is believed in any case

SIZEABLE = 10.0  # spreads above zero, from which growth is relative
MOST_GROWTH, LARGEST_SCALE = 0.1, 1e6  # a cycle, and in all

WARMING_SECONDS = 5400.0
WARMING_RISE, WARMING_FALL = 0.5, 0.3  # shares of the expectation; at first any fall is allowed


@inlined
def standard(expectation: Record, value: float) -> float:
    scaled = (value - expectation.origin) / expectation.unit
    return scaled if math.isnan(scaled) else clip(scaled, -FURTHEST, FURTHEST)


@inlined
def _memory(expectation: Record, step: float) -> float:
    """Of the level and the offset, in rows."""
    return max(
        LEVEL_SECONDS / step if expectation.cycle.daily or step > ROW_SECONDS else LEVEL_ROWS,
        LEAST_LEVEL_ROWS,
    )


@inlined
def _zone_ratio(expectation: Record) -> float:
    """The spread in the latest row's zone, smoothed with its neighbours, over the whole cycle's."""
    count, ratios = cycle.zone_count(expectation.cycle), expectation.zone_spread
    zone = int(clip(expectation.zone, 0.0, count - 1.0))
    around = ratios[zone - 1 if zone else count - 1] + ratios[zone + 1 if zone + 1 < count else 0]
    return 1 + ZONE_SHARE * (ratios[zone] / 2 + around / 4)  # type: ignore[no-any-return]


@inlined
def _blend(expectation: Record, reading: Record) -> None:
    level, reading.leeway = expectation.level, 0.0
    if math.isnan(reading.day):
        reading.usual = reading.low = reading.high = level
        return
    # A quiet part of the cycle also departs less from its table.
    reading.offset = offset = expectation.offset * min(reading.zone_ratio, 1.0)
    gap = reading.day + reading.week + offset - level
    ours, theirs = expectation.cycle_miss**2, expectation.level_miss**2
    weight = theirs**2 / (ours**2 + theirs**2 + 1e-200)
    weight += (1 - weight) * gap**2 / (gap**2 + PLAIN**2 * ours + 1e-200)
    reading.usual = level + weight * gap
    reading.low += reading.usual
    reading.high += reading.usual
    reading.leeway = weight * offset


@inlined
def read(expectation: Record, reading: Record, seen: Record) -> None:
    """Move to an OBSERVATION's time, and fill in a READING. The value may be missing."""
    if not expectation.unit:
        expectation.origin, expectation.unit, expectation.scale = seen.centre, seen.spread, 1.0
    reading.value = standard(expectation, seen.actual)
    change, reading.former = expectation.change, reading.value
    if change.seconds:
        reading.former = (reading.value - change.shift) / change.gain
    reading.zero = standard(expectation, 0.0)
    step = ROW_SECONDS if math.isnan(seen.step_seconds) else seen.step_seconds
    reading.step, reading.seconds = step, step * seen.steps
    if not math.isnan(seen.actual):
        if not expectation.rows:
            expectation.level = expectation.middle = reading.value
        carried = clip(CARRIED * expectation.rows - expectation.idle, 0.0, seen.steps)
        expectation.level += expectation.slope * carried
        expectation.idle += seen.steps
    position, spread = seen.position + expectation.ahead, expectation.spread
    cycle.foresee(
        expectation.cycle, position, expectation.slope, standard(expectation, seen.forecast)
    )
    cycle.read(
        expectation.cycle, reading, position, expectation.level, spread * _zone_ratio(expectation)
    )
    expectation.zone = reading.zone
    reading.zone_ratio = _zone_ratio(expectation)
    _blend(expectation, reading)
    reading.expected = reading.usual
    if change.seconds:
        reading.expected = change.shift + change.gain * reading.usual
        reading.low = change.shift + change.gain * reading.low
        reading.high = change.shift + change.gain * reading.high
        reading.timing_low *= change.gain
        reading.timing_high *= change.gain
    expectation.signed = expectation.signed or seen.actual < 0
    if not expectation.signed:
        reading.expected, reading.high = (
            max(reading.expected, reading.zero),
            max(reading.high, reading.zero),
        )
    size = abs(reading.expected - reading.zero)
    reading.tiny = 1e-6 + 2e-7 * abs(reading.expected) + 1e-11 * size
    reading.spread = spread * reading.zone_ratio * expectation.scale + reading.tiny
    if expectation.warming:
        reading.low -= size * max(expectation.warming / WARMING_SECONDS, WARMING_FALL)
        reading.high += size * WARMING_RISE


@inlined
def _learn_spread(expectation: Record, reading: Record, memory: float) -> None:
    # A young series forgets faster than 1 / rows, since its expectation is still improving.
    fresh = 4 / (expectation.rows + 3)
    # What a doubt of timing explains, as at the edges of a nightly job, counts for little.
    within = clip(reading.value, reading.low, reading.high)
    miss = abs(reading.value - within) + min(abs(within - reading.expected), 2 * reading.spread)
    miss /= expectation.scale
    if not math.isnan(reading.day) and expectation.spread > reading.tiny:
        tables, zone = expectation.cycle, int(reading.zone)
        rate = cycle.zone_count(tables) * max(fresh / 4, 1 / (ZONE_CYCLES * tables.period))
        ratio = min(miss / expectation.spread, 10.0) - 1
        expectation.zone_spread[zone] = ewma(expectation.zone_spread[zone], ratio, min(rate, 0.05))
    rate = max(fresh, 1 / max(SPREAD_MEMORY * memory, LEAST_SPREAD_ROWS))
    expectation.spread = flush(ewma(expectation.spread, miss, rate))


@inlined
def _learn_estimates(expectation: Record, reading: Record, memory: float) -> None:
    rows, slow = expectation.rows, 1 / max(SPREAD_MEMORY * memory, LEAST_SPREAD_ROWS)
    miss = reading.value - expectation.level
    expectation.level_miss = flush(ewma(expectation.level_miss, abs(miss), max(1 / rows, slow)))
    reach = REACH * expectation.level_miss
    middle = ewma(expectation.middle, reading.value, max(1 / rows, 1 / (MIDDLE_MEMORY * memory)))
    tables = expectation.cycle
    expectation.middle = flush(middle + (tables.growth / tables.period if tables.period else 0.0))
    # The gains start as those of a least-squares line, 4 / n and 6 / n^2.
    rate = max(4 / (rows + 3), 1 / memory)
    expectation.level = flush(expectation.level + rate * clip(miss, -reach, reach))
    rate *= max(1.5 / (rows + 20), 1 / (SLOPE_MEMORY * memory))
    expectation.slope = flush(expectation.slope + rate * clip(miss, -reach, reach))
    if not math.isnan(reading.day):
        expectation.cycle_rows += 1
        miss = reading.value - reading.day - reading.week - reading.offset
        fresh = 2 / (expectation.cycle_rows + 1)
        expectation.cycle_miss = flush(ewma(expectation.cycle_miss, abs(miss), max(fresh, slow)))
        reach = REACH * expectation.cycle_miss
        moved = max(fresh, 1 / memory) * clip(miss, -reach, reach)
        expectation.offset = flush(expectation.offset + moved)


@inlined
def _grow(expectation: Record, reading: Record) -> None:
    """A series that grows steadily is taken to scatter in proportion."""
    size, tables = expectation.level - reading.zero, expectation.cycle
    if tables.growth > 0 and size > SIZEABLE * reading.spread and expectation.scale < LARGEST_SCALE:
        expectation.scale *= 1 + min(tables.growth / size, MOST_GROWTH) / tables.period


@inlined
def learn(expectation: Record, reading: Record, health: int, doubted: bool, hurried: bool) -> None:
    """Take the row just read. Only a healthy one moves the expectation.

    One that is `doubted` moves it less, and one that is `hurried` moves the level more.
    """
    change = expectation.change
    cycle.take(expectation.cycle, reading, Health.CHANGED.value if change.seconds else health)
    if health != Health.HEALTHY.value:
        return
    expectation.rows += 1
    memory = _memory(expectation, reading.step)
    learns = not doubted or int(expectation.rows) % DOUBTED_EVERY == 0
    if change.seconds:  # the former normal is kept as it was, in case the series goes back
        reach = REACH * reading.spread
        change.shift += clip(reading.value - reading.expected, -reach, reach) * min(4 / memory, 0.2)
    else:
        expectation.idle = max(expectation.idle - IDLE_FADE, 0.0)
        _grow(expectation, reading)
        if learns:
            _learn_estimates(expectation, reading, memory)
        if hurried:
            reach, level = REACH * reading.spread, expectation.level
            expectation.level += clip(reading.value - level, -reach, reach) / HURRIED_ROWS
    if learns:
        _learn_spread(expectation, reading, memory)


@compiled
def transform(expectation: Record, shift: float, gain: float) -> None:
    """From now on, expect shift + gain x what was expected."""
    expectation.level = shift + gain * expectation.level
    expectation.middle = shift + gain * expectation.middle
    expectation.offset *= gain
    expectation.level_miss *= gain
    expectation.cycle_miss *= gain
    cycle.transform(expectation.cycle, shift, gain)
