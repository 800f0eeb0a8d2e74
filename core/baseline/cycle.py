"""The expectation's tables: one of the cycle, mostly the day, and one of what the week adds to it.

An entry learns as it is left. Healthy rows move it by a Huber step. Other rows only leave their
value, which becomes the usual one if later visits agree with it. So a nightly job is learnt, and
an outage is not.
"""

import math

import numpy as np

from adesn.core.numeric.jit import compiled, inlined
from adesn.core.numeric.memory import Record
from adesn.core.numeric.scalars import clip, ewma, flush, median3
from adesn.core.state.detection import HOURS, SLOTS, ZONES, Health

RATE = 0.2  # of a slot's Huber step, a visit
WEEK_RATE = 0.15
REACH = 2.5  # spreads that a Huber step looks at
WEEK_AGREED = 1.0  # spreads by which two weeks must both differ from the table to replace it
ROUTINE = 3  # cycles in a row that make a departure usual: a weekend has only two days
GROWTH_CYCLES = 7.0  # the memory of the growth
ECHO_ROWS = 5.0
EDGE = 10.0  # a slot that shows a tenth of its neighbour's departure may be its edge


@inlined
def slot_count(cycle: Record) -> int:
    return int(clip(cycle.period + 1e-6, 1.0, SLOTS))


@inlined
def zone_count(cycle: Record) -> int:
    return max(slot_count(cycle) * ZONES // SLOTS, 1)


@inlined
def _hour_count(cycle: Record) -> int:
    return 7 * min(slot_count(cycle), HOURS // 7)


@inlined
def _wrap(index: float, count: int) -> int:
    return int(clip(index - np.floor(index / count) * count, 0.0, count - 1.0))


@inlined
def _learn_growth(cycle: Record, change: float, spread: float) -> None:
    """growth = m^3 / (m^2 + doubt): the mean change m, as far as the slots agree on it."""
    cycle.changes = min(cycle.changes + 1, GROWTH_CYCLES * slot_count(cycle))
    rate = 1 / cycle.changes
    reach = REACH * max(cycle.wobble, spread) if rate < 0.2 else math.inf
    surprise = clip(change - cycle.change, -reach, reach)
    cycle.change = flush(cycle.change + rate * surprise)
    cycle.wobble = flush(ewma(cycle.wobble, abs(surprise), rate) if rate < 1 else 0.0)
    doubt = cycle.wobble**2 * slot_count(cycle) / SLOTS + (REACH * spread * rate) ** 2 + 1e-200
    cycle.growth = cycle.change**3 / (cycle.change**2 + doubt)


@inlined
def foresee(cycle: Record, position: float, trend: float, value: float) -> None:
    """As the second cycle begins, growth is what the slope and the present value agree on."""
    if cycle.period and not (cycle.changes or cycle.growth or math.isnan(value)):
        slots = slot_count(cycle)
        index = np.floor((np.floor(position + 0.5) + 0.5) / cycle.period * slots)
        at = _wrap(index, slots)
        if index != cycle.slot.index and cycle.visits[at] and cycle.closed <= slots:
            cycle.growth = median3(0.0, trend * cycle.period, value - cycle.usual[at])


@inlined
def _close_slot(cycle: Record, level: float, spread: float) -> None:
    passage = cycle.slot
    at = _wrap(passage.index, slot_count(cycle))
    if not passage.rows:
        cycle.usual[at] += cycle.growth
        cycle.latest[at] += cycle.growth
        return
    seen, visits, reach = passage.total / passage.rows, cycle.visits[at], REACH * spread
    cycle.visits[at] = min(visits + 1, 2)
    cycle.closed += 1
    if not visits:  # the second visit chooses between this value and the level
        doubted = passage.health >= Health.BROKEN.value
        cycle.usual[at], cycle.latest[at] = (level, seen) if doubted else (seen, level)
        return
    healthy = passage.health == Health.HEALTHY.value
    usual, latest = cycle.usual[at], cycle.latest[at]
    if visits == 1:
        usual = latest = usual if abs(seen - usual) <= abs(seen - latest) else latest
    if healthy:
        _learn_growth(cycle, seen - latest, spread)
    usual += cycle.growth
    agreed = median3(usual, latest + cycle.growth, seen) - usual
    repeats = abs(agreed) > reach and passage.health != Health.CHANGED.value
    cycle.streak[at] = min(cycle.streak[at] + 1, ROUTINE) if repeats else 0
    if cycle.streak[at] >= ROUTINE - 1:
        usual += agreed
    if healthy:
        rate = max(RATE, slot_count(cycle) / (cycle.closed + slot_count(cycle) / 2))
        usual += min(rate, 0.5) * clip(seen - usual, -reach, reach)
    cycle.usual[at], cycle.latest[at] = usual, seen


@compiled
def _enter_slot(cycle: Record, index: float, level: float, spread: float) -> None:
    passage, slots = cycle.slot, slot_count(cycle)
    skipped = index - passage.index - 1
    _close_slot(cycle, level, spread)
    for i in range(int(clip(skipped, 0.0, slots))):
        at, grown = _wrap(passage.index + 1 + i, slots), np.ceil((skipped - i) / slots)
        cycle.usual[at] += cycle.growth * grown
        cycle.latest[at] += cycle.growth * grown
    before, at, after = _wrap(index - 1, slots), _wrap(index, slots), _wrap(index + 1, slots)
    here = cycle.usual[at] + cycle.growth
    # The slot before has just learnt from today, which must not count as expected.
    adjacent = skipped == 0 and cycle.visits[before] > 1
    passage.before = passage.here if adjacent else here
    passage.here = here
    passage.after = cycle.usual[after] + cycle.growth if cycle.visits[after] else here
    passage.index = index
    passage.total = passage.rows = passage.health = 0.0


@inlined
def _close_hour(cycle: Record, spread: float) -> None:
    passage = cycle.hour
    if not passage.rows:
        return
    at = _wrap(passage.index, _hour_count(cycle))
    seen, away = passage.total / passage.rows, cycle.week_total / passage.rows
    if cycle.week_visits[at]:
        usual, earlier = cycle.week_usual[at], away + cycle.week_latest[at] - seen
        agreed = median3(usual, earlier + 7 * cycle.growth, away) - usual
        if abs(agreed) > WEEK_AGREED * spread and passage.health != Health.CHANGED.value:
            usual += agreed
        if passage.health == Health.HEALTHY.value:
            usual += WEEK_RATE * clip(away - usual, -REACH * spread, REACH * spread)
        cycle.week_usual[at] = usual
    cycle.week_latest[at], cycle.week_visits[at] = seen, min(cycle.week_visits[at] + 1, 2)


@inlined
def _day_mean(cycle: Record, hour: float) -> float:
    """What the day's table says of a whole hour."""
    slots = slot_count(cycle)
    each = 7 * slots / _hour_count(cycle)
    total, count = 0.0, max(int(each + 0.5), 1)
    for i in range(count):
        total += cycle.usual[_wrap(np.floor(hour * each + 0.5) + i, slots)]
    return total / count + cycle.growth  # type: ignore[no-any-return]


@compiled
def week_at(cycle: Record, hour: float, once: bool) -> float:
    """What the week adds in an hour. With `once`, one visit is enough to tell."""
    at = _wrap(hour, _hour_count(cycle))
    if once and cycle.week_visits[at] == 1 and cycle.closed > 2 * slot_count(cycle):
        return cycle.week_latest[at] + 7 * cycle.growth - _day_mean(cycle, hour)  # type: ignore[no-any-return]
    return float(cycle.week_usual[at])


@compiled
def _enter_hour(cycle: Record, index: float, spread: float) -> None:
    passage = cycle.hour
    _close_hour(cycle, spread)
    passage.before = passage.here if index == passage.index + 1 else week_at(cycle, index, False)
    passage.here, passage.after = week_at(cycle, index, False), week_at(cycle, index + 1, False)
    once = cycle.once
    once.before = once.here if index == passage.index + 1 else week_at(cycle, index, True)
    once.here, once.after = week_at(cycle, index, True), week_at(cycle, index + 1, True)
    passage.index = once.index = index
    passage.total = passage.rows = passage.health = cycle.week_total = 0.0


@inlined
def _between(passage: Record, place: float) -> tuple[float, float]:
    """The linear interpolation between the entries' middles, and the nearer neighbour."""
    share = place - passage.index - 0.5
    neighbour = passage.after if share > 0 else passage.before
    return passage.here + abs(share) * (neighbour - passage.here), neighbour


@inlined
def _echo(echo: float, value: float, usual: float, other: float) -> float:
    """EWMA of which of two guesses is nearer: towards 1 for the other, and -1 for the usual."""
    nearer = 1.0 if abs(value - other) < abs(value - usual) else -1.0
    return echo if math.isnan(value) else ewma(echo, nearer, 1 / ECHO_ROWS)


@inlined
def _read_week(cycle: Record, reading: Record, place: float, spread: float) -> None:
    passage = cycle.hour
    if np.floor(place) != passage.index:
        _enter_hour(cycle, np.floor(place), spread)
    week, neighbour = _between(passage, place)
    low = high = week
    if cycle.period > HOURS / 7:
        low, high = min(passage.here, neighbour), max(passage.here, neighbour)
    once = _between(cycle.once, place)[0]
    if abs(once - week) > spread:  # one week cannot tell a weekend from a fault: either may come
        low, high = min(low, once), max(high, once)
        cycle.week_echo = _echo(cycle.week_echo, reading.former - reading.day, week, once)
        week = once if cycle.week_echo > 0 else week
    reading.week = week
    reading.low += low - week
    reading.high += high - week


@inlined
def _read_day(cycle: Record, reading: Record, place: float, at: int) -> None:
    passage = cycle.slot
    day = low = high = _between(passage, place)[0]
    if cycle.period > slot_count(cycle):  # what happens in a slot may come a slot early or late
        low = min(passage.before, passage.here, passage.after)
        high = max(passage.before, passage.here, passage.after)
    reading.timing_low, reading.timing_high = low - day, high - day
    if cycle.visits[at] == 1:
        other = cycle.latest[at] + cycle.growth
        low, high = min(low, other), max(high, other)
        if cycle.period > slot_count(cycle):  # a slot's one visit may have held only an edge
            before, after = _wrap(at - 1, slot_count(cycle)), _wrap(at + 1, slot_count(cycle))
            for beside in (cycle.usual[before] + 0.0, cycle.latest[after] + cycle.growth):
                if abs(other - day) > abs(beside - day) / EDGE:
                    low, high = min(low, beside), max(high, beside)
        cycle.day_echo = _echo(cycle.day_echo, reading.former, day, other)
        day = other if cycle.day_echo > 0 else day
    reading.day, reading.low, reading.high = day, low - day, high - day


@inlined
def read(cycle: Record, reading: Record, position: float, level: float, spread: float) -> None:
    """Move to a position. Sets `day`, `week` and `zone`, and `low` and `high` around their sum."""
    reading.day = math.nan
    reading.week = reading.low = reading.high = reading.zone = 0.0
    reading.timing_low = reading.timing_high = 0.0
    if not cycle.period:
        return
    slots, cycles = slot_count(cycle), (np.floor(position + 0.5) + 0.5) / cycle.period
    if np.floor(cycles * slots) != cycle.slot.index:
        _enter_slot(cycle, np.floor(cycles * slots), level, spread)
    at = _wrap(cycle.slot.index, slots)
    reading.zone = at * zone_count(cycle) // slots
    if cycle.visits[at]:
        _read_day(cycle, reading, cycles * slots, at)
    if cycle.daily:
        _read_week(cycle, reading, cycles * (_hour_count(cycle) // 7), spread)


@inlined
def take(cycle: Record, reading: Record, health: int) -> None:
    """Count the row just read towards the open slot and hour."""
    slot, hour = cycle.slot, cycle.hour
    slot.total += reading.value - reading.week
    hour.total += reading.value
    cycle.week_total += 0.0 if math.isnan(reading.day) else reading.value - reading.day
    for passage in (slot, hour):
        passage.rows += 1
        passage.health = max(passage.health, health)


@compiled
def dismiss(cycle: Record, hours: float) -> None:
    """The last so many hours held an incident, which is not to be expected next week."""
    count = _hour_count(cycle)
    for back in range(int(clip(hours + 2, 0.0, count))):
        at = _wrap(cycle.hour.index - back, count)
        if not back and not cycle.week_visits[at]:
            cycle.week_latest[at] = _day_mean(cycle, cycle.hour.index)
        cycle.week_visits[at] = 2 if back else max(cycle.week_visits[at], 1)


@compiled
def week_range(cycle: Record) -> tuple[float, float]:
    """The least and the most that any day of the week adds at this hour."""
    low = high = 0.0
    for day in range(7 if cycle.daily else 0):
        added = cycle.week_usual[
            _wrap(cycle.hour.index + day * (_hour_count(cycle) // 7), _hour_count(cycle))
        ]
        low, high = min(low, added), max(high, added)
    return low, high


@compiled
def transform(cycle: Record, shift: float, gain: float) -> None:
    """Make the tables expect shift + gain x what they did."""
    for at in range(SLOTS):
        cycle.usual[at] = shift + gain * cycle.usual[at]
    for at in range(HOURS):
        cycle.week_usual[at] *= gain
    for passage, added in ((cycle.slot, shift), (cycle.hour, 0.0)):
        passage.before = added + gain * passage.before
        passage.here = added + gain * passage.here
        passage.after = added + gain * passage.after
