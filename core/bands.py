"""The band around a one-step forecast, kept calibrated as rows arrive."""

import math

from adesn.core.jit import Floats, Record, compiled

STATE_SIZE = 2
_SIZE, _STRETCH = range(STATE_SIZE)


def initialise(state: Floats, scale: float) -> None:
    """Fill the state of a band that has seen nothing."""
    state[:] = scale, 0.0


def take_over(state: Floats, old: Floats) -> None:
    """Adjust a new model's band when it replaces a live one."""
    state[_SIZE] = max(state[_SIZE], old[_SIZE])


@compiled
def update(state: Floats, seen: Record, options: Record) -> tuple[float, float]:
    """Learn from an OBSERVATION, and return the edges around its `next_forecast`."""
    error = abs(seen.actual - seen.forecast)
    if not math.isnan(error):
        missed = 0.0 if seen.lower <= seen.actual <= seen.upper else 1.0
        stretch = state[_STRETCH] + 0.1 * (missed - (1 - options.coverage))
        state[_STRETCH] = min(max(stretch, -1.0), 4.0)
        state[_SIZE] += 0.02 * (min(error, 20 * state[_SIZE]) - state[_SIZE])
        state[_SIZE] = max(state[_SIZE], 1e-6 * seen.scale)
    width = -state[_SIZE] * math.log(1 - options.coverage) * math.exp(state[_STRETCH])
    return seen.next_forecast - width, seen.next_forecast + width
