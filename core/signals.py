"""The running statistics of one target that the gauges read, and the margins that suit them."""

import math

import numpy as np

from adesn.core import gauges
from adesn.core.gauges import (
    BLOCK,
    BURST,
    COUNT,
    ERRATIC,
    GAUGE,
    JUMP,
    LEARNING_BLOCKS,
    LEVEL,
    MEAN,
    QUIET,
    SEASONAL,
    SHIFT,
    SURPRISE,
)
from adesn.core.numeric.jit import clip, compiled, inlined
from adesn.core.numeric.memory import Record, address_of, doubles, float_fields, record

NODES = 48  # of the cycle's profile, which is linear between them

# Memories, in rows.
BASE_ROWS = 1100.0
MEAN_ROWS = 54.0
SHIFT_ROWS = 26.0
SEASONAL_ROWS = 35.0
BURST_ROWS = 2.7
ERRATIC_ROWS = 22.0
QUIET_ROWS = 24.0
SCALE_ROWS = 500.0
LEVEL_ROWS = 320.0  # before which a new level may be the first turn of a cycle
PROFILE_TURNS = 2.6

# By what share of its record a signal must beat it.
JUMP_MARGIN = 0.4
LEVEL_MARGIN = 0.038
MEAN_MARGIN = 0.17
SHIFT_MARGIN = 0.082
SEASONAL_MARGIN = 0.65
SURPRISE_MARGIN = 1.0
BURST_MARGIN = 0.11
ERRATIC_MARGIN = 0.41
QUIET_MARGIN = 0.8
NOISE_MARGIN = 0.98  # added for a series that is plain noise, whose records are set by chance
SOFT_NOISE_MARGIN = 0.2  # the same for softened signals, whose tails are short
LEAST = 0.62  # the smallest margin, in mean errors
NOISE_LEAST = 0.89  # added for plain noise
SOFT_LEAST = 0.095
YOUTH_MARGIN = 3.6  # added, over the number of blocks seen
SLOW_YOUTH_MARGIN = 1.9  # the same for means, of which a block is a smaller sample

INDEPENDENT = 0.1  # the correlation of neighbouring rows under which a series is noise
SHORT_TAIL = 0.26  # the errors' tail weight under which they are noise; Gaussian ones have 0.2
SHORT_TAIL_SHARE = 0.51
LEAP = 1.15  # see gauges._record
LEAP_PER_TAIL = 0.74
FIRM = 1.8  # see is_firm
SLOW_LEAP = 2.4  # times as much, for the gauges that a single jump does not need
REACH = 0.41  # the averages follow a value no further than this many of the largest normal jumps
SOFTNESS = 5.2

_OF_LEVELS = (1 << SEASONAL) - (1 << LEVEL)
_SEQUENCE = float_fields("rows", "last", "mean", "variance", "change")
SIGNALS = np.dtype(
    [
        *float_fields(
            "period",  # of the profile's cycle, in steps; 0 for none
            "position",  # of the latest value: local time in steps, or a count without times
            "rows",
            "tamed",  # the latest value, held within reach
            "base",  # the long-run level, which stands still during an incident
            "offset",  # the recent distance from the cycle's profile; likewise
            "noise",  # the mean distance from the forecast
            "swing",  # from the base
            "misfit",  # from the cycle's profile
            "forecasts",  # their sum over the open block,
            "earlier_forecasts",  # and over the one before
            "slope",  # their recent change in a row,
            "slope_wobble",  # how much that varies,
            "slope_rows",  # and for how long it has kept one way
            "moved_at",  # the row of the latest level shift; 0 for none
            *("mean", "shift", "seasonal", "burst", "erratic", "movement"),
        ).descr,
        ("around_base", _SEQUENCE),
        ("around_profile", _SEQUENCE),
        ("profile", "f8", NODES),
        ("support", "f4", NODES),  # rows behind each node
    ],
    align=True,
)
_SCALARS = (SIGNALS.itemsize - 12 * NODES) // 8
_GAUGES_AT = SIGNALS.itemsize
SIZE = _GAUGES_AT + gauges.SIZE


@inlined
def gauge_of(signals: Record, index: int) -> Record:
    """The gauges lie right behind their signals."""
    return record(address_of(signals) + _GAUGES_AT, GAUGE, index)


@inlined
def resolution(signals: Record) -> float:
    """A change smaller than this is rounding."""
    return 1e-11 * abs(signals.base) + 1e-100  # type: ignore[no-any-return]


@inlined
def _place(signals: Record) -> tuple[int, int, float]:
    """The nodes on either side of the latest position, and the share of the later one."""
    turns = signals.position / signals.period
    place = clip((turns - np.floor(turns)) * NODES + 1e-4, 0.0, NODES - 1e-9)
    node = int(place)
    return node, (node + 1) % NODES, place - node if place - node > 1e-3 else 0.0


@inlined
def locate(signals: Record, seen: Record) -> float:
    """Find a row's place in the cycle, and return the profile there; NaN in the first turn."""
    timed = not math.isnan(seen.local_time)
    signals.position = (
        seen.local_time / seen.step_seconds if timed else signals.position + seen.steps
    )
    if not 0 < signals.period <= signals.rows:
        return math.nan
    early, late, share = _place(signals)
    if not (signals.support[early] and (signals.support[late] or not share)):
        return math.nan
    first, second = signals.profile[early], signals.profile[late]
    return first + share * (second - first)  # type: ignore[no-any-return]


@inlined
def follows_profile(signals: Record, usual: float) -> bool:
    return (
        signals.misfit < 0.7 * signals.swing
        and signals.around_profile.rows > 8
        and not math.isnan(usual)
    )


@inlined
def is_firm(signals: Record, cyclic: bool) -> bool:
    """Whether the profile, or else the base, tells the value nearly as well as the model does."""
    return (signals.misfit if cyclic else signals.swing) < FIRM * signals.noise  # type: ignore[no-any-return]


@inlined
def _learn_profile(signals: Record) -> None:
    early, late, share = _place(signals)
    most = PROFILE_TURNS * max(signals.period / NODES, 1.0)
    for node, weight in ((early, 1 - share), (late, share)):
        if weight:
            support = min(signals.support[node] + weight, most)
            signals.profile[node] += weight / support * (signals.tamed - signals.profile[node])
            signals.support[node] = support


@inlined
def _soften(value: float, scale: float) -> float:
    """A value in units of `scale`, bent so that one wild row cannot carry an average."""
    return value / (scale + abs(value) * (1 / SOFTNESS))


@inlined
def _follow(sequence: Record, value: float) -> None:
    sequence.rows = min(sequence.rows + 1, 2000.0)
    rate = 1 / sequence.rows
    sequence.mean += rate * (value - sequence.mean)
    sequence.variance += rate * ((value - sequence.mean) ** 2 - sequence.variance)
    sequence.change += rate * ((value - sequence.last) ** 2 - sequence.change)
    sequence.last = value


@inlined
def _correlation(sequence: Record) -> float:
    """Between neighbouring values, by von Neumann's ratio."""
    return 1 - sequence.change / (2 * sequence.variance + 1e-12)  # type: ignore[no-any-return]


@inlined
def is_young(signals: Record) -> bool:
    return signals.rows <= LEARNING_BLOCKS * BLOCK  # type: ignore[no-any-return]


@inlined
def _tame(signals: Record, seen: Record, error: float) -> tuple[float, float]:
    """The value and its error, held near enough that an absurd one leaves the averages usable."""
    if is_young(signals):
        reach = 30 * max(seen.spread, signals.noise)
        low = high = seen.forecast
    else:
        rise, fall = gauge_of(signals, JUMP), gauge_of(signals, JUMP + 1)
        reach = REACH * max(rise.usual + rise.room, fall.usual + fall.room, resolution(signals))
        top, bottom = gauge_of(signals, LEVEL), gauge_of(signals, LEVEL + 1)
        low = min(signals.base, -bottom.usual - bottom.record)
        high = max(signals.base, top.usual + top.record)
    return clip(seen.actual, low - reach, high + reach), clip(error, -reach, reach)


@inlined
def _read_both(signals: Record, index: int, value: float, sensitivity: float) -> int:
    up = gauges.read(gauge_of(signals, index), value, sensitivity)
    down = gauges.read(gauge_of(signals, index + 1), -value, sensitivity)
    return (up + 2 * down) << index


@inlined
def _read(signals: Record, index: int, value: float, sensitivity: float) -> int:
    return int(gauges.read(gauge_of(signals, index), value, sensitivity)) << index


@inlined
def take(signals: Record, seen: Record, error: float, usual: float, sensitivity: float) -> int:
    """Move the signals by a row. Bit i of the result says that gauge i tripped."""
    value, tamed_error = _tame(signals, seen, error)
    if not signals.rows:
        signals.base = signals.tamed = value
    signals.rows += 1
    fresh, tiny, size = 1 / signals.rows, resolution(signals), abs(tamed_error)
    young = is_young(signals)
    jump, level = (tamed_error, value) if young else (error, seen.actual)
    surprise = 0.0 if signals.rows < 16 else min(abs(jump) / (signals.noise + tiny), 1e6)

    signals.noise += max(fresh, 1 / SCALE_ROWS) * (size - signals.noise)
    noise, swing = signals.noise + tiny, signals.swing + tiny
    away = _soften(value - signals.base, swing)
    _follow(signals.around_base, away)
    signals.mean += max(fresh, 1 / MEAN_ROWS) * (value - signals.mean)
    signals.shift += (away - signals.shift) * (1 / SHIFT_ROWS)
    signals.burst += max(fresh, 1 / BURST_ROWS) * (size - signals.burst)
    signals.erratic += max(fresh, 1 / ERRATIC_ROWS) * (_soften(size, noise) - signals.erratic)
    signals.movement += max(fresh, 1 / QUIET_ROWS) * (abs(value - signals.tamed) - signals.movement)
    signals.tamed = value
    signals.forecasts += seen.forecast

    # A jump is over in a row, so each one is news.
    for index in (JUMP, JUMP + 1, SURPRISE):
        gauge_of(signals, index).spent = 0
    tripped = (
        _read_both(signals, JUMP, jump, sensitivity)
        | _read_both(signals, LEVEL, level, sensitivity)
        | _read_both(signals, MEAN, signals.mean, sensitivity)
        | _read_both(signals, SHIFT, signals.shift, sensitivity)
        | _read(signals, SURPRISE, surprise, sensitivity)
        | _read(signals, BURST, signals.burst, sensitivity)
        | _read(signals, ERRATIC, signals.erratic, sensitivity)
        | _read(signals, QUIET, signals.noise / (signals.movement + 0.05 * noise), sensitivity)
    )
    if young and signals.rows > 24 and surprise * sensitivity > 10:  # no gauge is ready yet
        tripped |= 1 << SURPRISE
    if signals.rows < LEVEL_ROWS:
        tripped &= ~_OF_LEVELS
    if (
        tripped
        and abs(error) < 5 * noise
        and follows_profile(signals, usual)
        and is_firm(signals, True)
    ):
        tripped &= ~(3 << LEVEL)  # an ordinary error that happens to fall on a crest
    if not math.isnan(usual):
        tripped |= _take_seasonal(signals, value - usual, swing, sensitivity)
    if np.int64(signals.rows) % BLOCK == 0:
        _close_blocks(signals)
    return tripped


@inlined
def _take_seasonal(signals: Record, misfit: float, swing: float, sensitivity: float) -> int:
    away = _soften(misfit, swing)
    _follow(signals.around_profile, away)
    signals.seasonal += (away - signals.seasonal) * (1 / SEASONAL_ROWS)
    tripped = _read_both(signals, SEASONAL, signals.seasonal, sensitivity)
    # The gauges must first see how well the profile fits all round the cycle.
    return tripped if signals.rows > 2 * signals.period else 0


@inlined
def learn_normal(signals: Record, usual: float) -> None:
    """Let the row just taken shape what is expected. Rows of an incident are not given to this."""
    rate = max(1 / signals.rows, 1 / SCALE_ROWS)
    signals.swing += rate * (abs(signals.tamed - signals.base) - signals.swing)
    signals.base += max(1 / signals.rows, 1 / BASE_ROWS) * (signals.tamed - signals.base)
    if not math.isnan(usual):
        rate = max(1 / signals.around_profile.rows, 1 / SCALE_ROWS)
        signals.misfit += rate * (abs(signals.tamed - usual) - signals.misfit)
        signals.offset += 0.05 * (signals.tamed - usual - signals.offset)
    if signals.period:
        _learn_profile(signals)


@inlined
def _follow_slope(signals: Record) -> None:
    """No gauge reads the slope: it is kept for forecasts of many steps."""
    change = (signals.forecasts - signals.earlier_forecasts) / BLOCK**2
    change = change if signals.rows > BLOCK else 0.0
    signals.earlier_forecasts, signals.forecasts = signals.forecasts, 0.0
    signals.slope_wobble += 0.2 * (abs(change - signals.slope) - signals.slope_wobble)
    signals.slope += 0.2 * (change - signals.slope)
    steady = abs(signals.slope) > 1.5 * signals.slope_wobble and change * signals.slope > 0
    signals.slope_rows = signals.slope_rows + BLOCK if steady else 0.0


@compiled
def _close_blocks(signals: Record) -> None:
    _follow_slope(signals)
    scalars = doubles(address_of(signals))
    for i in range(_SCALARS):
        scalars[i] = gauges.flush(scalars[i])
    rise, fall = gauge_of(signals, JUMP), gauge_of(signals, JUMP + 1)
    tiny = resolution(signals)
    tail = (rise.wobble + fall.wobble) / (abs(rise.usual) + abs(fall.usual) + tiny)
    leap = LEAP + LEAP_PER_TAIL * max(tail - 0.2, 0.0)
    linked = min(_correlation(signals.around_base), _correlation(signals.around_profile))
    plain = max(
        clip(2.5 * (1 - linked / INDEPENDENT), 0.0, 1.0),
        SHORT_TAIL_SHARE * clip(4 * (1 - tail / SHORT_TAIL), 0.0, 1.0),
    )
    least_change = tiny + (LEAST + plain * NOISE_LEAST) * signals.noise
    margins = (
        *(JUMP_MARGIN, JUMP_MARGIN, LEVEL_MARGIN, LEVEL_MARGIN, MEAN_MARGIN, MEAN_MARGIN),
        *(SHIFT_MARGIN, SHIFT_MARGIN, SEASONAL_MARGIN, SEASONAL_MARGIN),
        *(SURPRISE_MARGIN, BURST_MARGIN, ERRATIC_MARGIN, QUIET_MARGIN),
    )
    for index in range(COUNT):
        gauge = gauge_of(signals, index)
        if gauge.peak == gauges.LOWEST:
            continue
        soft = SHIFT <= index < SURPRISE or index >= ERRATIC
        margin = margins[index] + plain * (SOFT_NOISE_MARGIN if soft else NOISE_MARGIN)
        margin += (YOUTH_MARGIN if index < MEAN else SLOW_YOUTH_MARGIN) / (gauge.blocks + 1)
        least = SOFT_LEAST if soft else 3.0 if index == SURPRISE else least_change
        sudden = index < LEVEL or index == SURPRISE
        # Stillness builds up over several blocks. In a series that always moves, the record must
        # not keep pace with it.
        restless = index == QUIET and gauge.usual < 1.2
        most = LEAP if restless else leap if sudden else leap * SLOW_LEAP
        gauges.close_block(gauge, margin, least, most, 2 if sudden else 4)


@compiled
def start_over(signals: Record) -> None:
    """Forget everything but the period and the position, which are the first two fields."""
    for i in range(2, SIZE // 8):
        doubles(address_of(signals))[i] = 0.0
    for index in range(COUNT):
        gauges.reset(gauge_of(signals, index))


@compiled
def settle(signals: Record, level: float, noise: float) -> None:
    """Accept a lasting change: the series now lies around `level`, with errors of size `noise`."""
    distance = level - signals.base
    if abs(distance) > 1e12 * (min(abs(level), abs(signals.base)) + signals.swing + 1):
        start_over(signals)  # rounding would leave nothing of what was learnt
        return
    if abs(distance) > 3 * max(signals.noise, min(signals.misfit, signals.swing)):
        signals.moved_at = signals.rows
    signals.base = signals.tamed = signals.mean = level
    signals.offset = signals.shift = signals.seasonal = 0.0
    for node in range(NODES):
        signals.profile[node] += distance
    for index in (LEVEL, MEAN):
        gauges.move(gauge_of(signals, index + (distance < 0)), abs(distance))
    growth = noise - signals.noise
    if growth < 0.5 * signals.noise:
        return
    # The heights are those that Gaussian noise of this size reaches in a few thousand rows.
    for index, height in ((JUMP, 4.5), (JUMP + 1, 4.5), (BURST, 2.4)):
        gauges.accept(gauge_of(signals, index), height * noise)
    for index, height in ((LEVEL, 4.5), (LEVEL + 1, 4.5), (MEAN, 0.8), (MEAN + 1, 0.8)):
        gauge = gauge_of(signals, index)
        gauges.accept(gauge, gauge.usual + height * growth)
    signals.noise = noise
    signals.swing, signals.misfit = max(signals.swing, noise), max(signals.misfit, noise)
