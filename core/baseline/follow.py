"""How the baseline of long forecasts takes a row. It stands still through the start of an incident.

A forecast should soon assume that a fault goes on, so the baseline moves to one after a few hours'
worth of rows, long before the expectation does.
"""

import math

import numpy as np

from adesn.core.baseline import level, profile, trend
from adesn.core.numeric.jit import compiled, inlined
from adesn.core.numeric.memory import Record
from adesn.core.numeric.scalars import clip, median3

SKIPPED_ROWS = 3  # a stream's first forecasts rest on nothing
YOUNG_ROWS = 128  # up to which even an incident's rows are learnt
YOUNG_REACH = 30.0  # spreads from the forecast, within which those are held
REACH = 3.0  # usual errors by which a row of an incident may pass the range of healthy ones
SHIFT_ROWS = 120  # after which an incident is a level shift


@inlined
def _winsorise(baseline: Record, seen: Record, in_incident: bool) -> float:
    """The value, held near enough that an absurd one leaves the EWMAs usable."""
    if baseline.rows <= YOUNG_ROWS:
        reach = YOUNG_REACH * max(seen.spread, baseline.noise)
        return clip(seen.actual, seen.forecast - reach, seen.forecast + reach)
    reach = 2 * baseline.swing + REACH * baseline.noise + level.resolution(baseline)
    if not in_incident or baseline.shifted:
        reach += YOUNG_REACH * max(seen.spread, reach)
    return clip(seen.actual, baseline.level - reach, baseline.level + reach)


@inlined
def _follow_incident(baseline: Record, value: float) -> None:
    """Average the second half of SHIFT_ROWS through medians of three, and then move there."""
    baseline.frozen_rows += 1
    middle = median3(value, baseline.last_value, baseline.earlier_value)
    baseline.last_value, baseline.earlier_value = value, baseline.last_value
    rows = baseline.frozen_rows - SHIFT_ROWS // 2
    if rows > 0:
        baseline.new_level += (middle - baseline.new_level) / rows
    if baseline.frozen_rows > SHIFT_ROWS:
        level.move_to(baseline, baseline.new_level)
        baseline.frozen_rows, baseline.shifted = 0.0, 1.0


@compiled
def update(baseline: Record, seen: Record, in_incident: bool) -> None:
    """Take an OBSERVATION."""
    if math.isnan(seen.actual - seen.forecast):
        return
    if baseline.skipped < SKIPPED_ROWS:
        baseline.skipped += 1
        return
    usual = profile.locate(baseline, seen)
    # Once it has moved to an incident, the way back is a shift too, though it raises no alert.
    returned = baseline.shifted and not in_incident
    reach = 2 * baseline.swing + 2 * REACH * baseline.noise
    away = returned and abs(seen.actual - baseline.level) > reach
    frozen = away or (in_incident and not baseline.shifted)
    value = _winsorise(baseline, seen, in_incident)
    most = max(abs(value - baseline.latest), abs(value - baseline.level), baseline.noise)
    level.take(baseline, value, min(abs(seen.actual - seen.forecast), most))
    trend.take(baseline, seen.forecast)
    if np.int64(baseline.rows) % trend.BLOCK == 0:
        trend.close_block(baseline)
        level.flush_scalars(baseline)
    if not math.isnan(usual):
        baseline.profile_rows += 1
    if frozen:
        cyclic = profile.fits(baseline, usual)
        _follow_incident(baseline, seen.actual - (usual - baseline.level if cyclic else 0.0))
    else:
        baseline.frozen_rows, baseline.shifted = 0.0, baseline.shifted and in_incident
    if not frozen or baseline.rows <= YOUNG_ROWS:
        level.learn(baseline, usual)
