"""The anomaly score, and the rare signal that is worth waking someone."""

import math

from adesn.core.jit import Floats, Record, compiled

REASONS: tuple[str | None, ...] = (
    None,
    "The value is outside the valid range.",
    "The value is further from its forecast than any before it.",
)
_INVALID, _RECORD = 1, 2

STATE_SIZE = 2
_LARGEST, _SEEN = range(STATE_SIZE)


def initialise(state: Floats, scale: float) -> None:
    """Fill the state of an alert that has seen nothing."""
    state[:] = scale, 0.0


def take_over(state: Floats, old: Floats) -> None:
    """Carry what was learnt over to a new model's stream."""
    state[:] = old


@compiled
def update(state: Floats, seen: Record, options: Record) -> tuple[float, int]:
    """Judge an OBSERVATION: its score (NaN for none) and its index in REASONS (0 for no alert)."""
    error = seen.actual - seen.forecast
    if math.isnan(error):
        return math.nan, 0
    reach = seen.upper - seen.forecast if error > 0 else seen.forecast - seen.lower
    score = abs(error) / max(reach, 1e-9 * seen.scale)
    largest = state[_LARGEST]
    state[_LARGEST] = max(0.9999 * largest, min(abs(error), 4 * largest))
    state[_SEEN] += 1
    if not options.valid_min <= seen.actual <= options.valid_max:
        return score, _INVALID
    matters = error * options.direction >= 0 and abs(error) >= options.min_deviation
    unusual = score > 1 and abs(error) * options.sensitivity > 1.3 * largest
    return score, _RECORD if matters and unusual and seen.ready and state[_SEEN] > 30 else 0
