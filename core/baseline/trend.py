"""A target's recent slope, from the means of its forecasts over blocks of rows."""

import numpy as np

from adesn.core.numeric.jit import inlined
from adesn.core.numeric.memory import Floats, Record
from adesn.core.numeric.scalars import ewma

BLOCK = 32  # rows
RATE = 0.2  # of the slope's EWMA, a block
STEADY = 1.5  # a slope of this many mean absolute deviations is more than noise
STEADY_ROWS = 96  # for which a slope must have held before it is carried on
CARRIED = 8  # it is carried on for about this many times as long as it has held


@inlined
def take(baseline: Record, forecast: float) -> None:
    baseline.forecasts += forecast


@inlined
def close_block(baseline: Record) -> None:
    change = (baseline.forecasts - baseline.earlier_forecasts) / BLOCK**2
    change = change if baseline.rows > BLOCK else 0.0
    baseline.earlier_forecasts, baseline.forecasts = baseline.forecasts, 0.0
    baseline.slope_wobble = ewma(baseline.slope_wobble, abs(change - baseline.slope), RATE)
    baseline.slope = ewma(baseline.slope, change, RATE)
    steady = abs(baseline.slope) > STEADY * baseline.slope_wobble and change * baseline.slope > 0
    baseline.slope_rows = baseline.slope_rows + BLOCK if steady else 0.0


def standing_slope(baseline: Record, trained: float, seasonal: bool) -> float:
    """The slope of the training rows, unless the stream has plainly left it."""
    left = abs(baseline["slope"] - trained) > 2 * baseline["slope_wobble"] + 0.1 * abs(trained)
    return float(baseline["slope"] if trained and left and not seasonal else trained)


def steady_rise(baseline: Record, leads: Floats) -> Floats | None:
    """A damped trend, slope r tanh(lead / r). None unless the slope has held for long enough."""
    if not baseline["slope_rows"] >= STEADY_ROWS:
        return None
    reach = CARRIED * baseline["slope_rows"]
    return np.asarray(baseline["slope"] * reach * np.tanh(leads / reach))
