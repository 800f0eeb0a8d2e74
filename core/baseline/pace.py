"""How fast a target is moving now, healthy or not, and so when it will reach a threshold.

Two lines follow the value by Brown's double exponential smoothing, over minutes and over hours. The
quickest slope that stands out from its usual scatter is believed, or else the long-run one.
"""

import math

from adesn.core.numeric.jit import inlined
from adesn.core.numeric.memory import Record
from adesn.core.numeric.scalars import clip, ewma, flush

QUICK_SECONDS, SLOW_SECONDS = 780.0, 10800.0  # the lines' memories,
QUICK_ROWS, SLOW_ROWS = 3.0, 12.0  # and their least
JUMP = 8.0  # usual misses, beyond which a value moves a line without tilting it
MISS_ROWS = 30.0
WOBBLE_MEMORIES = 100.0
CLEAR = 4.0  # wobbles from the long-run slope, beyond which a slope is believed
BAND_WOBBLES, BAND_SHARE = 3.0, 0.2  # the doubt of a slope: so many wobbles, plus this share of it


@inlined
def long_run_slope(expectation: Record) -> float:
    """In standard units a step."""
    cycle = expectation.cycle
    return cycle.change / cycle.period if expectation.cycle_rows else expectation.slope  # type: ignore[no-any-return]


@inlined
def _follow(line: Record, reading: Record, rows: float, usual: float, healthy: bool) -> None:
    line.rows += 1
    steps = reading.seconds / reading.step
    line.level += line.slope * min(steps, rows)
    miss = reading.value - line.level
    reach = JUMP * line.residual + reading.tiny
    if line.rows == 1 or (abs(miss) > reach and line.rows > QUICK_ROWS):
        line.level, line.residual = reading.value, 2 * line.residual + reading.tiny
        return
    rate = min(max(1 / rows, 2 / line.rows), 0.5)
    line.level = flush(line.level + rate * (2 - rate) * miss)
    line.slope = flush(line.slope + rate * rate * miss / max(steps, 1.0))
    line.residual = flush(ewma(line.residual, abs(miss), max(1 / MISS_ROWS, rate)))
    if healthy:
        rate = max(3 / (line.rows + 2), 1 / (WOBBLE_MEMORIES * rows))
        line.wobble = flush(ewma(line.wobble, abs(line.slope - usual), rate))


@inlined
def follow(expectation: Record, reading: Record, healthy: bool) -> None:
    usual, step = long_run_slope(expectation), reading.step
    _follow(expectation.quick, reading, max(QUICK_SECONDS / step, QUICK_ROWS), usual, healthy)
    _follow(expectation.slow, reading, max(SLOW_SECONDS / step, SLOW_ROWS), usual, healthy)


@inlined
def _steps(distance: float, slope: float) -> float:
    return max(distance, 0.0) / slope if slope > 0 else math.inf


@inlined
def steps_to(expectation: Record, goal: float, sign: float) -> tuple[float, float, float]:
    """Steps until a value in standard units is reached, with the least and the most.

    `sign` is 1 to reach it from below, and -1 from above. Infinite for never.
    """
    quick, slow, usual = expectation.quick, expectation.slow, long_run_slope(expectation)
    distance = sign * (goal - quick.level)
    if distance <= 0:
        return 0.0, 0.0, 0.0
    # On the long-run slope, the cycle may bring the crossing forward or put it off.
    slope, swing = usual, 2 * expectation.level_miss
    cycle = expectation.cycle
    wobble = cycle.wobble / cycle.period / 7 if expectation.cycle_rows else 0.0
    for line in (slow, quick):
        if abs(line.slope - usual) > CLEAR * line.wobble:
            slope, wobble, swing = line.slope, line.wobble, 2 * quick.residual
    doubt = BAND_WOBBLES * wobble + BAND_SHARE * abs(slope)
    slope, swing = sign * slope, clip(swing, 0.0, math.inf)
    soonest = _steps(distance - swing, slope + doubt)
    return _steps(distance, slope), soonest, _steps(distance + swing, slope - doubt)
