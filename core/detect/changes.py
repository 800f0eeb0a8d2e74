"""Lasting changes: accepting one as the new normal, and going back to the former one."""

from adesn.core.baseline import expectation as expecting
from adesn.core.numeric.jit import compiled, inlined
from adesn.core.numeric.memory import Record
from adesn.core.numeric.scalars import clip, ewma, median3

# In multiples of the option `accept_after_seconds`.
QUICK, SLOW = 1 / 24, 1 / 4  # memories of EWMAs
EARLY = 2 / 3  # a change that grows later than this must then hold for the whole time
LONGEST = 7.0  # after which one that still grows is a new trend

LEAST_ROWS = 5  # of a change that is accepted
HELD = 0.85  # a change that was steady for this share of its time is measured over all of it
GROWN = 1.05
REMEMBERED_SECONDS = 7 * 86400.0  # for which going back is no incident
BACK_ROWS = 3
APART = 3.0  # spreads, under which the two cannot be told apart
BACK_SHARE = 0.35  # of the change, within which a value is back
LEAST_GAIN, MOST_GAIN = 1e-3, 1e3
CLEARLY = 0.9  # a change multiplies if that leaves under this share of the error of adding


@inlined
def follow(incident: Record, reading: Record, accept_after: float) -> None:
    """Gather what `accept` needs from a row of an incident. No single value can sway it."""
    course, zero = incident.course, reading.zero
    if incident.rows == 1:
        course.last = course.earlier = reading.value
    value = median3(reading.value, course.last, course.earlier)
    move = min(abs(reading.value - course.last), abs(course.last - course.earlier))
    course.last, course.earlier = reading.value, course.last
    fresh = 1.0 if incident.rows <= 3 else 1 / (incident.rows - 2)
    quick = max(fresh, min(reading.seconds / (QUICK * accept_after), 0.3))
    slow = max(fresh, min(reading.seconds / (SLOW * accept_after), 0.15))
    course.value = ewma(course.value, value, quick)
    course.usual = ewma(course.usual, reading.usual, quick)
    course.slow_value = ewma(course.slow_value, value, slow)
    course.slow_usual = ewma(course.slow_usual, reading.usual, slow)
    added = reading.usual + course.slow_value - course.slow_usual
    multiplied = zero + (reading.usual - zero) * _gain(course.slow_value, course.slow_usual, zero)
    course.shift_miss = ewma(course.shift_miss, abs(value - added), slow)
    course.gain_miss = ewma(course.gain_miss, abs(value - multiplied), slow)
    # The lesser of two Gaussian changes is about 0.6 of their mean size.
    course.movement = ewma(course.movement, move / 0.6, slow)

    distance = abs(course.value - course.usual)
    share = distance / (abs(course.usual - zero) + reading.tiny)
    course.steady += reading.seconds
    if distance > course.furthest + reading.spread and share > GROWN * course.furthest_share:
        course.furthest, course.furthest_share, course.steady = distance, share, 0.0


@inlined
def _gain(value: float, usual: float, zero: float) -> float:
    return clip((value - zero) / (usual - zero), LEAST_GAIN, MOST_GAIN)


@inlined
def _has_settled(incident: Record, accept_after: float) -> bool:
    steady = incident.course.steady
    return bool(incident.seconds - steady <= EARLY * accept_after or steady >= accept_after)


@inlined
def is_due(incident: Record, accept_after: float) -> bool:
    """A leak that goes on growing is no new normal."""
    waited = accept_after if _has_settled(incident, accept_after) else LONGEST * accept_after
    return bool(incident.rows >= LEAST_ROWS and incident.seconds - incident.muted >= waited)


@compiled
def accept(expectation: Record, signals: Record, incident: Record, accept_after: float) -> None:
    """Expect what the open incident has shown, and remember what was expected before."""
    course, change = incident.course, expectation.change
    if not change.seconds:
        change.scale, change.moving = expectation.scale, signals.moving
    multiplies = course.gain_miss < CLEARLY * course.shift_miss
    zero = expecting.standard(expectation, 0.0)
    value, usual = course.value, course.usual
    if course.steady > HELD * incident.seconds:
        value, usual = course.slow_value, course.slow_usual
    change.gain = _gain(value, usual, zero) if multiplies else 1.0
    change.shift = value - change.gain * usual
    change.seconds, change.back = max(REMEMBERED_SECONDS, accept_after), 0.0
    if signals.movement > 1e-6:
        expectation.scale = clip(course.movement / signals.movement, change.scale, 1e12)
    miss = min(course.gain_miss, course.shift_miss) / expectation.scale
    if incident.seconds >= LONGEST * accept_after and not _has_settled(incident, accept_after):
        slope = (course.value - course.usual) / incident.rows
        expectation.slope += slope
        expectation.cycle.change += slope * expectation.cycle.period
        expectation.cycle.growth = expectation.cycle.change
        _forget_former(expectation)
    expectation.spread = max(expectation.spread, miss)
    if signals.still > incident.rows / 2:
        signals.moving = 0.0
    signals.local = signals.lagging = signals.still = signals.relation.rows = 0.0


@compiled
def _forget_former(expectation: Record) -> None:
    expecting.transform(expectation, expectation.change.shift, expectation.change.gain)
    expectation.change.seconds = expectation.idle = 0.0


@inlined
def is_between(expectation: Record, reading: Record) -> bool:
    """Whether a value lies on the way from an accepted change to the former normal."""
    on_the_way = (reading.value - reading.expected) * (reading.usual - reading.value) > 0
    return expectation.change.seconds > 0 and on_the_way  # type: ignore[no-any-return]


@compiled
def watch_return(expectation: Record, signals: Record, reading: Record) -> bool:
    """While a former normal is remembered: whether this row lies at it.

    A few rows at it, or past it, restore it.
    """
    change, apart = expectation.change, reading.usual - reading.expected
    way = (reading.value - reading.expected) / apart if abs(apart) > APART * reading.spread else 0.0
    change.back = change.back + 1 if way > 1 - BACK_SHARE else max(change.back - 1, 0.0)
    if change.back >= BACK_ROWS:
        expectation.scale, change.seconds = change.scale, 0.0
        signals.local = signals.lagging = signals.relation.rows = 0.0
        signals.moving = change.moving
    elif change.seconds > reading.seconds:
        change.seconds -= reading.seconds
    else:
        _forget_former(expectation)
    return bool(abs(way - 1) < BACK_SHARE)


@inlined
def warm(expectation: Record, signals: Record, reading: Record, healthy: bool) -> None:
    """Count a successor's first rows. The level at which it has settled by then is its own."""
    expectation.warming = max(expectation.warming - reading.seconds, 0.0)
    if healthy:
        away = reading.value - reading.expected
        expectation.warmed = ewma(expectation.warmed, away, clip(reading.seconds / 600, 0.0, 0.5))
        if not expectation.warming:
            gain = expectation.change.gain if expectation.change.seconds else 1.0
            expecting.transform(expectation, expectation.warmed / gain, 1.0)
            signals.local = signals.lagging = 0.0
