"""The band around a one-step forecast, kept calibrated as rows arrive.

Each edge lies at scale x quantile x stretch from the forecast. The scale follows the size of recent
errors. The quantile is read from a fading histogram of errors over their scales, one for each
side, so it can be had for any coverage. The stretch is adaptive conformal feedback: it grows with
each miss and shrinks with each hit, which corrects whatever the other two get wrong.
"""

import math

import numpy as np

from adesn.core.numeric.jit import clip, compiled, inlined
from adesn.core.numeric.memory import Floats, Record, address_of, float_fields, record

BINS = 40
_BINS_PER_E = 6.0  # an error of z scales falls in bin 6 ln(1 + z)
_REFRESH = 16  # rows between readings of the quantiles

# Memories, in rows.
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

_SIDE = np.dtype(
    [
        ("quantile", "f8"),
        ("stretch", "f8"),
        ("largest", "f8"),  # error, fading
        ("counts", "f4", BINS),
    ],
    align=True,
)
_BAND = float_fields(
    "rows",
    "total",  # of both histograms
    "coverage",  # for which the quantiles were read
    "fast",
    "medium",
    "slow",
)
_SIDES_AT = _BAND.itemsize
STATE_SIZE = (_BAND.itemsize + 2 * _SIDE.itemsize) // 8


def initialise(state: Floats, scale: float) -> None:
    """Fill the state of a band that has seen nothing."""
    state[:] = 0
    state[: _SIDES_AT // 8].view(_BAND)[0] = 0, 0, 0, scale, scale, scale


def take_over(state: Floats, old: Floats) -> None:
    """Carry a live band over to a new model, whose own last saw the end of its training data."""
    state[:] = old


def usual_error(state: Floats) -> float:
    """The mean size of the last few hundred errors."""
    return float(state[: _SIDES_AT // 8].view(_BAND)["slow"][0])


@inlined
def _side(band: Record, below: bool) -> Record:
    return record(address_of(band) + _SIDES_AT, _SIDE, np.int64(below))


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
    for below in (False, True):
        side = _side(band, below)
        for at in range(BINS):
            side.counts[at] = side.counts[at] * keep if side.counts[at] > 1e-6 else 0.0
        side.quantile = _quantile(side, band.total, (1 - coverage) / 2)


@inlined
def _learn(band: Record, seen: Record, coverage: float) -> None:
    error, scale = seen.actual - seen.forecast, _scale(band, seen)
    size, widest = abs(error), 1.0
    for below in (False, True):
        side = _side(band, below)
        missed = seen.actual < seen.lower if below else seen.actual > seen.upper
        change = FEEDBACK * (missed - (1 - coverage) / 2) - side.stretch * (1 / STRETCH_ROWS)
        side.stretch = clip(side.stretch + change, -0.5, 4.0)
        side.largest = max(
            side.largest * (1 - 1 / LARGEST_ROWS), -error if below else error, 1e-200
        )
        widest = max(widest, side.quantile)
    at = int(clip(_BINS_PER_E * math.log(1 + size / scale), 0.0, BINS - 1.0))
    _side(band, error < 0).counts[at] += 1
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
def update(state: Floats, seen: Record, options: Record) -> tuple[float, float]:
    """Learn from an OBSERVATION, and return the edges around its `next_forecast`."""
    band = record(address_of(state), _BAND, 0)
    above, below = _side(band, False), _side(band, True)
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
    return middle - growth * _width(below, scale, band), middle + growth * _width(
        above, scale, band
    )
