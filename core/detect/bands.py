"""The band around a one-step forecast, kept calibrated as rows arrive.

    edge = forecast ± scale x quantile x (1 + stretch)

The scale blends three EWMAs of the absolute error. The quantile is read from a fading histogram of
error / scale, one for each side, so it can be had for any coverage. The stretch is adaptive
conformal inference: it grows with each miss and shrinks with each hit, which corrects whatever the
other two get wrong.
"""

import math

import numpy as np

from adesn.core.numeric.jit import compiled, inlined
from adesn.core.numeric.memory import Floats, Record
from adesn.core.numeric.scalars import clip
from adesn.core.state.network import Buffer
from adesn.core.state.records import BINS

_BINS_PER_E = 6.0  # an error of z scales falls in bin 6 ln(1 + z)
_REFRESH = 16  # rows between readings of the quantiles

# Memories of EWMAs and other fading statistics, in rows.
FAST_ROWS = 2.5
MEDIUM_ROWS = 40.0
SLOW_ROWS = 300.0
HISTOGRAM_ROWS = 3000.0
STRETCH_ROWS = 400.0
LARGEST_ROWS = 4000.0

FAST_SHARE = 0.3
SLOW_SHARE = 0.25
HEADROOM = 2.2  # scales by which an edge may pass the largest error
FEEDBACK = 0.04
REACH = 3.0  # an error counts toward the scale as at most this many band widths


def usual_error(state: Buffer) -> Floats:
    """Each target's mean absolute error over its last few hundred rows."""
    return np.array(state["band"]["slow"])


@inlined
def _scale(band: Record, seen: Record) -> float:
    medium_share = 1 - FAST_SHARE - SLOW_SHARE
    blend = FAST_SHARE * band.fast + medium_share * band.medium + SLOW_SHARE * band.slow
    return blend + 1e-6 * seen.scale + 1e-14 * abs(seen.next_forecast)  # type: ignore[no-any-return]


@inlined
def _quantile(side: Record, total: float, tail: float) -> float:
    """The error, in scales, that a share `tail` of all errors exceed on this side."""
    wanted = max(tail * (total + 1) - 0.5, 0.5)
    at, left = BINS - 1, wanted
    while at > 0 and side.counts[at] < left:
        left -= side.counts[at]
        at -= 1
    edge = at + 1 - min(left / (side.counts[at] + 1e-12), 1.0)
    # A tail too thin for the rows seen so far is taken to fall off exponentially.
    beyond = max(math.log(1 / (tail * (total + 1))), 0.0)
    return max(math.expm1(edge / _BINS_PER_E), 0.05) + beyond


@compiled
def _refresh(band: Record, coverage: float, keep: float) -> None:
    band.coverage = coverage
    band.total *= keep
    for side in (band.above, band.below):
        for at in range(BINS):
            side.counts[at] = side.counts[at] * keep if side.counts[at] > 1e-6 else 0.0
        side.quantile = _quantile(side, band.total, (1 - coverage) / 2)


@inlined
def _learn(band: Record, seen: Record, coverage: float) -> None:
    error, scale = seen.actual - seen.forecast, _scale(band, seen)
    size, widest = abs(error), 1.0
    for side, below in ((band.above, False), (band.below, True)):
        missed = seen.actual < seen.lower if below else seen.actual > seen.upper
        change = FEEDBACK * (missed - (1 - coverage) / 2) - side.stretch * (1 / STRETCH_ROWS)
        side.stretch = clip(side.stretch + change, -0.5, 4.0)
        side.largest = max(
            side.largest * (1 - 1 / LARGEST_ROWS), -error if below else error, 1e-200
        )
        widest = max(widest, side.quantile)
    at = int(clip(_BINS_PER_E * math.log(1 + size / scale), 0.0, BINS - 1.0))
    side = band.below if error < 0 else band.above
    side.counts[at] += 1
    band.total += 1
    band.rows += 1
    size, fresh = min(size, REACH * widest * scale), 1 / (band.rows + 1)
    band.fast += max(fresh, 1 / FAST_ROWS) * (size - band.fast) + 1e-200  # never subnormal
    band.medium += max(fresh, 1 / MEDIUM_ROWS) * (size - band.medium) + 1e-200
    band.slow += max(fresh, 1 / SLOW_ROWS) * (size - band.slow) + 1e-200
    if np.int64(band.rows) % _REFRESH == 0:
        _refresh(band, coverage, 1 - _REFRESH / HISTOGRAM_ROWS)


@inlined
def _width(side: Record, scale: float, band: Record) -> float:
    # One spike raises both the scale and the quantile, and their product can dwarf the spike.
    most = side.largest + scale * max(HEADROOM, 0.01 / (1 - band.coverage))
    return min(scale * side.quantile, most) * (1 + side.stretch)  # type: ignore[no-any-return]


@compiled
def update(band: Record, seen: Record, options: Record) -> tuple[float, float]:
    """Learn from an OBSERVATION, and return the edges around its `next_forecast`."""
    above, below = band.above, band.below
    if band.coverage != options.coverage:
        above.stretch = below.stretch = 0.0
        _refresh(band, options.coverage, 1.0)
    if not math.isnan(seen.actual - seen.forecast):
        _learn(band, seen, options.coverage)
    scale, growth = _scale(band, seen), 1.0
    if math.isnan(seen.actual) and seen.steps > 0:
        # With values missing the forecast reaches further, up to the series' whole spread.
        growth = clip(seen.spread / scale, 1.0, math.sqrt(1 + seen.steps))
    middle = seen.next_forecast
    down, up = _width(below, scale, band), _width(above, scale, band)
    return middle - growth * down, middle + growth * up
