"""Where a target's values normally lie, and how far they scatter around that."""

import math

from adesn.core.baseline import profile
from adesn.core.numeric.jit import inlined
from adesn.core.numeric.memory import Record, address_of, doubles, offset_of
from adesn.core.numeric.scalars import ewma, flush
from adesn.core.state.records import BASELINE, NODES

# Memories of EWMAs, in rows.
LEVEL_ROWS = 1100.0
RECENT_ROWS = 54.0
SCALE_ROWS = 500.0
OFFSET_RATE = 0.05

SHIFT = 3.0  # a lasting change of this many usual distances is a level shift

_SCALARS = offset_of(BASELINE, "profile") // 8


@inlined
def resolution(baseline: Record) -> float:
    """A change smaller than this is rounding."""
    return 1e-11 * abs(baseline.level) + 1e-100  # type: ignore[no-any-return]


@inlined
def take(baseline: Record, value: float, error: float) -> None:
    """Note any row, healthy or not. Its value and absolute error come winsorised."""
    if not baseline.rows:
        baseline.level = value
    baseline.rows += 1
    fresh = 1 / baseline.rows
    baseline.noise = ewma(baseline.noise, error, max(fresh, 1 / SCALE_ROWS))
    baseline.recent = ewma(baseline.recent, value, max(fresh, 1 / RECENT_ROWS))
    baseline.latest = value


@inlined
def learn(baseline: Record, usual: float) -> None:
    """Let the row just taken shape what is normal. `usual` is the profile at that row, or NaN."""
    value, fresh = baseline.latest, 1 / baseline.rows
    baseline.swing = ewma(baseline.swing, abs(value - baseline.level), max(fresh, 1 / SCALE_ROWS))
    baseline.level = ewma(baseline.level, value, max(fresh, 1 / LEVEL_ROWS))
    if not math.isnan(usual):
        rate = max(1 / baseline.profile_rows, 1 / SCALE_ROWS)
        baseline.misfit = ewma(baseline.misfit, abs(value - usual), rate)
        baseline.offset = ewma(baseline.offset, value - usual, OFFSET_RATE)
    if baseline.period:
        profile.learn(baseline)


@inlined
def move_to(baseline: Record, level: float) -> None:
    """Accept a lasting change of level, and carry the profile along."""
    distance = level - baseline.level
    if abs(distance) > SHIFT * max(baseline.noise, min(baseline.misfit, baseline.swing)):
        baseline.moved_at = baseline.rows
    baseline.level = baseline.latest = baseline.recent = level
    baseline.offset = 0.0
    for node in range(NODES):
        baseline.profile[node] += distance


@inlined
def flush_scalars(baseline: Record) -> None:
    scalars = doubles(address_of(baseline))
    for i in range(_SCALARS):
        scalars[i] = flush(scalars[i])


def rows_since_shift(baseline: Record) -> float:
    return float(baseline["rows"] - baseline["moved_at"]) if baseline["moved_at"] else math.inf
