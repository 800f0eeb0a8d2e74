"""The signals of one target: how a row departs from what was expected, at several time scales."""

import math

from adesn.core.baseline.expectation import standard
from adesn.core.numeric.jit import inlined
from adesn.core.numeric.memory import Record
from adesn.core.numeric.scalars import clip, ewma, flush, median3
from adesn.core.state.detection import Signal

CHANGE, ERROR, SURPRISE, LOCAL, HELD, STEP, HEIGHT = map(int, list(Signal)[: Signal.DISTANCE])
DISTANCE, SHORT, MEDIUM, LONG, ERRATIC, STUCK, RELATION = map(int, list(Signal)[Signal.DISTANCE :])

# Memories of EWMAs, in rows.
LOCAL_ROWS = 20.0
STEP_ROWS = 4.0
SHORT_ROWS, MEDIUM_ROWS, LONG_ROWS = 10.0, 60.0, 360.0
ERRATIC_ROWS = 16.0
RECENT_ROWS = 40.0
USUAL_ROWS = 1500.0
RELATION_ROWS = 5.0

ECHO = 1.5  # a change or an error counts as at most this many times the distance from local
SOFT = 10.0  # a ratio counts towards an EWMA as at most this, so that one row cannot carry it
FAR = 25.0  # likewise, for a distance that two rows agree on
LARGEST_RATIO = 100.0
STILL = 0.01  # usual changes, under which a value has not moved
DRIFT = 1.8  # a slow signal above this may be the start of a fault,
DRIFT_ROWS = 4320.0  # for so long at most
RELATED = 0.6  # the share of a target's variance that its partner must explain
APART = 5.0  # spreads between its own expectation and what a partner implies
RELATED_ROWS = 50


@inlined
def outside(reading: Record, moved: float) -> float:
    """How far the value lies outside the range of what is expected, were that moved so far."""
    value = reading.value - moved
    return value - clip(value, reading.low, reading.high)  # type: ignore[no-any-return]


@inlined
def beyond(reading: Record) -> float:
    """The distance from what is expected, with its offset or without."""
    return median3(outside(reading, 0.0), outside(reading, -reading.leeway), 0.0)


@inlined
def _smooth(signals: Record, signal: int, value: float, rows: float) -> None:
    mean = ewma(signals.now[signal], value, 1 / rows)
    signals.now[signal] = mean if abs(mean) > 1e-20 else 0.0


@inlined
def _implied(relation: Record, partner: float) -> float:
    """The least-squares line through the partner's value; NaN if the two are not related."""
    explained = relation.covariance**2 > RELATED * relation.variance * relation.partner_variance
    if relation.rows < RELATED_ROWS or not explained:
        return math.nan
    slope = relation.covariance / relation.partner_variance
    return relation.mean + slope * (partner - relation.partner_mean)  # type: ignore[no-any-return]


@inlined
def measure(signals: Record, expectation: Record, reading: Record, seen: Record) -> None:
    """Work out every Signal for a row that has a value."""
    now, value, tiny, scale = signals.now, reading.value, reading.tiny, expectation.scale
    if not signals.rows:
        signals.last = value
    if signals.cyclic == math.isnan(reading.day):  # the tables have come to be known, or run out
        signals.cyclic = not signals.cyclic
        signals.local = signals.lagging = clip(
            signals.last - reading.expected, min(signals.local, 0.0), max(signals.local, 0.0)
        )
    reading.forecast = value if math.isnan(seen.forecast) else standard(expectation, seen.forecast)
    # The forecast and the last value follow a fault, and then the recovery surprises them.
    local = outside(reading, signals.local) / scale
    if seen.steps > 1:  # over a gap, a series that wanders may have gone as far as it ever does
        local /= clip(expectation.spread / (signals.movement + tiny), 1.0, seen.steps)
    most = ECHO * abs(local)
    error = clip((value - reading.forecast) / scale, -most, most)
    now[CHANGE], now[ERROR] = clip((value - signals.last) / scale, -most, most), error
    now[SURPRISE] = clip(error / (signals.recent_error + tiny), -LARGEST_RATIO, LARGEST_RATIO)
    now[LOCAL] = local
    three = local, signals.last_local, signals.earlier_local
    now[HELD] = median3(min(three), 0.0, max(three))
    signals.last_local, signals.earlier_local = local, signals.last_local
    lagging = outside(reading, signals.lagging) / scale
    _smooth(signals, STEP, clip(lagging, -3 * abs(local), 3 * abs(local)), STEP_ROWS)
    now[HEIGHT] = (value - expectation.middle - reading.expected + reading.usual) / scale

    distance = beyond(reading) / reading.spread
    # The lesser of two rows, so that one alone cannot carry an EWMA.
    held = clip(median3(distance, now[DISTANCE] * 1.5, 0.0), -FAR, FAR)
    now[DISTANCE] = clip(distance, -LARGEST_RATIO, LARGEST_RATIO)
    for signal, rows in ((SHORT, SHORT_ROWS), (MEDIUM, MEDIUM_ROWS), (LONG, LONG_ROWS)):
        _smooth(signals, signal, held, rows)
    _smooth(signals, ERRATIC, min(abs(error) / (signals.error + tiny), SOFT), ERRATIC_ROWS)
    moved = abs(value - signals.last) > STILL * signals.movement * scale
    signals.still = 0.0 if moved else signals.still + 1
    now[STUCK] = min(signals.still * signals.moving**4, LARGEST_RATIO)

    reading.implied, away = math.nan, 0.0
    if not (math.isnan(seen.partner) or expectation.warming):
        reading.implied = _implied(signals.relation, seen.partner)
    if not math.isnan(reading.implied):
        away = clip((value - reading.implied) / (signals.relation.residual + tiny), -SOFT, SOFT)
        # A job of its own, or a fault of the partner's, is nothing against this series.
        own, apart = abs(value - reading.expected), abs(reading.expected - reading.implied)
        if (apart > APART * reading.spread and own < apart) or _has_job(reading):
            reading.implied, away = math.nan, 0.0
    _smooth(signals, RELATION, away, RELATION_ROWS)


@inlined
def _learn_relation(relation: Record, reading: Record, partner: float) -> None:
    relation.rows += 1
    rate = max(1 / relation.rows, 1 / USUAL_ROWS)
    own, other = reading.value - relation.mean, partner - relation.partner_mean
    slope = relation.covariance / (relation.partner_variance + 1e-100)
    miss = abs(own - slope * other) if relation.rows > 8 else 0.0
    relation.residual = flush(ewma(relation.residual, miss, min(2 * rate, 1.0)))
    relation.mean += rate * own
    relation.partner_mean += rate * other
    kept = 1 - rate  # Welford's update, with forgetting
    relation.variance = flush(kept * (relation.variance + rate * own * own))
    relation.partner_variance = flush(kept * (relation.partner_variance + rate * other * other))
    relation.covariance = flush(kept * (relation.covariance + rate * own * other))


@inlined
def _has_job(reading: Record) -> bool:
    """Whether its own tables expect a sharp edge nearby, which a partner need not share."""
    return bool(reading.timing_high - reading.timing_low > 2 * APART * reading.spread)


@inlined
def learn(signals: Record, reading: Record, seen: Record, scale: float) -> None:
    """Let a healthy row shape the signals' scales."""
    signals.rows += 1
    fresh = 1 / signals.rows
    slow, change = max(fresh, 1 / USUAL_ROWS), abs(reading.value - signals.last) / scale
    error = abs(reading.value - reading.forecast) / scale
    local = abs(reading.value - reading.expected - signals.local) / scale
    signals.movement = flush(ewma(signals.movement, change, slow))
    signals.moving = flush(ewma(signals.moving, 0.0 if signals.still else 1.0, slow))
    signals.local_miss = flush(ewma(signals.local_miss, local, slow))
    signals.error = flush(ewma(signals.error, min(error, ECHO * local), slow))
    recent = ewma(signals.recent_error, min(error, ECHO * local), max(fresh, 1 / RECENT_ROWS))
    signals.recent_error = max(recent, 0.1 * signals.error)
    if not math.isnan(seen.partner) and not _has_job(reading):
        _learn_relation(signals.relation, reading, seen.partner)


@inlined
def is_drifting(signals: Record) -> bool:
    """Whether a departure may be building up. Until that is clear, little should be learnt."""
    now = signals.now
    away = max(abs(now[MEDIUM]), abs(now[LONG]), abs(now[RELATION]), now[ERRATIC]) > DRIFT
    away = away or now[STUCK] > DRIFT
    signals.drift_rows = signals.drift_rows + 1 if away else 0.0
    return bool(0 < signals.drift_rows < min(DRIFT_ROWS, signals.rows / 2))


@inlined
def follow(signals: Record, reading: Record) -> None:
    """Move local by a row outside any incident. What timing explains does not move it."""
    away = outside(reading, signals.local)
    near = clip(
        reading.value - reading.expected - signals.local - away, -reading.spread, reading.spread
    )
    signals.local = flush(signals.local + (away + near) / LOCAL_ROWS)
    signals.lagging = flush(ewma(signals.lagging, signals.local, 1 / LOCAL_ROWS))


@inlined
def rest(signals: Record) -> None:
    """Forget an incident that has ended, so that its tail does not open another."""
    for signal in (STEP, SHORT, MEDIUM, LONG, RELATION):
        signals.now[signal] = 0.0
    signals.now[ERRATIC] = min(signals.now[ERRATIC], 1.0)
    signals.last_local = signals.earlier_local = 0.0
