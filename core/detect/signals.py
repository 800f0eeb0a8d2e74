"""The signals of one target that the triggers read, and the margins that suit them."""

import math

import numpy as np

from adesn.core.baseline import level, profile, trend
from adesn.core.baseline.trend import BLOCK
from adesn.core.detect import triggers
from adesn.core.detect.triggers import (
    BURST,
    ERRATIC,
    JUMP,
    LEARNING_BLOCKS,
    LEVEL,
    MEAN,
    QUIET,
    SEASONAL,
    SHIFT,
    SURPRISE,
)
from adesn.core.numeric.jit import compiled, inlined
from adesn.core.numeric.memory import (
    Pointer,
    Record,
    address_of,
    clear,
    doubles,
    offset_of,
    record,
    step_by,
)
from adesn.core.numeric.scalars import clip, ewma, flush
from adesn.core.state.records import PEAKS, SIGNALS, TRIGGER, TRIGGERS

# Memories of EWMAs, in rows.
SHIFT_ROWS = 26.0
SEASONAL_ROWS = 35.0
BURST_ROWS = 2.7
ERRATIC_ROWS = 22.0
QUIET_ROWS = 24.0
LEVEL_ROWS = 320.0  # before which a new level may be the first cycle of a season

# By what share of its normal height a signal must beat it.
JUMP_MARGIN = 0.4
LEVEL_MARGIN = 0.038
MEAN_MARGIN = 0.17
SHIFT_MARGIN = 0.082
SEASONAL_MARGIN = 0.65
SURPRISE_MARGIN = 1.0
BURST_MARGIN = 0.11
ERRATIC_MARGIN = 0.41
QUIET_MARGIN = 0.8
NOISE_MARGIN = 0.98  # added for a series that is plain noise, whose peaks are set by chance
SOFT_NOISE_MARGIN = 0.2  # the same for softened signals, whose tails are short
LEAST = 0.62  # the smallest margin, in mean errors
NOISE_LEAST = 0.89  # added for plain noise
SOFT_LEAST = 0.095
YOUTH_MARGIN = 3.6  # added, over the number of blocks seen
SLOW_YOUTH_MARGIN = 1.9  # the same for means, of which a block is a smaller sample

INDEPENDENT = 0.1  # the correlation of neighbouring rows under which a series is noise
SHORT_TAIL = 0.26  # the errors' tail weight under which they are noise; Gaussian ones have 0.2
SHORT_TAIL_SHARE = 0.51
LEAP = 1.15  # see triggers._normal_height
LEAP_PER_TAIL = 0.74
SLOW_LEAP = 2.4  # times as much, for the triggers that a single jump does not need
REACH = 0.41  # the averages follow a value no further than this many of the largest normal jumps
SOFTNESS = 5.2


_OF_LEVELS = (1 << SEASONAL) - (1 << LEVEL)
_TRIGGERS_AT, _PEAKS_AT = offset_of(SIGNALS, "triggers"), offset_of(SIGNALS, "peaks")


@inlined
def trigger_of(signals: Record, index: int) -> Record:
    return record(address_of(signals) + _TRIGGERS_AT, TRIGGER, index)


@inlined
def _peaks_of(signals: Record, index: int) -> Pointer:
    return step_by(doubles(address_of(signals) + _PEAKS_AT), index * PEAKS)


@inlined
def _soften(value: float, scale: float) -> float:
    """A softsign, x / (scale + |x| / SOFTNESS), so that one wild row cannot carry an EWMA."""
    return value / (scale + abs(value) * (1 / SOFTNESS))


@inlined
def is_young(baseline: Record) -> bool:
    return baseline.rows <= LEARNING_BLOCKS * BLOCK  # type: ignore[no-any-return]


@inlined
def _winsorise(
    signals: Record, baseline: Record, seen: Record, error: float
) -> tuple[float, float]:
    """The value and its error, held near enough that an absurd one leaves the EWMAs usable."""
    if is_young(baseline):
        reach = 30 * max(seen.spread, baseline.noise)
        low = high = seen.forecast
    else:
        rise, fall = trigger_of(signals, JUMP), trigger_of(signals, JUMP + 1)
        tiny = level.resolution(baseline)
        reach = REACH * max(rise.usual + rise.room, fall.usual + fall.room, tiny)
        top, bottom = trigger_of(signals, LEVEL), trigger_of(signals, LEVEL + 1)
        low = min(baseline.level, -bottom.usual - bottom.normal)
        high = max(baseline.level, top.usual + top.normal)
    return clip(seen.actual, low - reach, high + reach), clip(error, -reach, reach)


@inlined
def _read_both(signals: Record, index: int, value: float, sensitivity: float) -> int:
    up = triggers.read(trigger_of(signals, index), value, sensitivity)
    down = triggers.read(trigger_of(signals, index + 1), -value, sensitivity)
    return (up + 2 * down) << index


@inlined
def _read(signals: Record, index: int, value: float, sensitivity: float) -> int:
    return int(triggers.read(trigger_of(signals, index), value, sensitivity)) << index


@inlined
def take(
    signals: Record, baseline: Record, seen: Record, error: float, usual: float, sensitivity: float
) -> int:
    """Move the signals and the baseline by a row. Bit i of the result: trigger i tripped."""
    value, tamed_error = _winsorise(signals, baseline, seen, error)
    size, earlier_noise = abs(tamed_error), baseline.noise
    change = abs(value - baseline.latest) if baseline.rows else 0.0
    level.take(baseline, value, size)
    trend.take(baseline, seen.forecast)
    fresh, tiny, young = 1 / baseline.rows, level.resolution(baseline), is_young(baseline)
    jump, height = (tamed_error, value) if young else (error, seen.actual)
    surprise = 0.0 if baseline.rows < 16 else min(abs(jump) / (earlier_noise + tiny), 1e6)

    noise, swing = baseline.noise + tiny, baseline.swing + tiny
    away = _soften(value - baseline.level, swing)
    level.follow(baseline.around_level, away)
    signals.shift = ewma(signals.shift, away, 1 / SHIFT_ROWS)
    signals.burst = ewma(signals.burst, size, max(fresh, 1 / BURST_ROWS))
    signals.erratic = ewma(signals.erratic, _soften(size, noise), max(fresh, 1 / ERRATIC_ROWS))
    signals.movement = ewma(signals.movement, change, max(fresh, 1 / QUIET_ROWS))

    # A jump is over in a row, so each one is news.
    for index in (JUMP, JUMP + 1, SURPRISE):
        trigger_of(signals, index).spent = 0
    tripped = (
        _read_both(signals, JUMP, jump, sensitivity)
        | _read_both(signals, LEVEL, height, sensitivity)
        | _read_both(signals, MEAN, baseline.recent, sensitivity)
        | _read_both(signals, SHIFT, signals.shift, sensitivity)
        | _read(signals, SURPRISE, surprise, sensitivity)
        | _read(signals, BURST, signals.burst, sensitivity)
        | _read(signals, ERRATIC, signals.erratic, sensitivity)
        | _read(signals, QUIET, baseline.noise / (signals.movement + 0.05 * noise), sensitivity)
    )
    if young and baseline.rows > 24 and surprise * sensitivity > 10:  # no trigger is ready yet
        tripped |= 1 << SURPRISE
    if baseline.rows < LEVEL_ROWS:
        tripped &= ~_OF_LEVELS
    if (
        tripped
        and abs(error) < 5 * noise
        and profile.fits(baseline, usual)
        and level.is_firm(baseline, True)
    ):
        tripped &= ~(3 << LEVEL)  # an ordinary error that happens to fall on a crest
    if not math.isnan(usual):
        tripped |= _take_seasonal(signals, baseline, _soften(value - usual, swing), sensitivity)
    if np.int64(baseline.rows) % BLOCK == 0:
        _close_blocks(signals, baseline)
    return tripped


@inlined
def _take_seasonal(signals: Record, baseline: Record, away: float, sensitivity: float) -> int:
    level.follow(baseline.around_profile, away)
    signals.seasonal = ewma(signals.seasonal, away, 1 / SEASONAL_ROWS)
    tripped = _read_both(signals, SEASONAL, signals.seasonal, sensitivity)
    # The triggers must first see how well the profile fits all round the cycle.
    return tripped if baseline.rows > 2 * baseline.period else 0


@compiled
def _close_blocks(signals: Record, baseline: Record) -> None:
    trend.close_block(baseline)
    level.flush_scalars(baseline)
    signals.shift, signals.seasonal = flush(signals.shift), flush(signals.seasonal)
    signals.burst, signals.erratic = flush(signals.burst), flush(signals.erratic)
    signals.movement = flush(signals.movement)
    rise, fall = trigger_of(signals, JUMP), trigger_of(signals, JUMP + 1)
    tiny = level.resolution(baseline)
    # The errors' tail weight: the block maximum's mean absolute deviation over its mean.
    tail = (rise.wobble + fall.wobble) / (abs(rise.usual) + abs(fall.usual) + tiny)
    leap = LEAP + LEAP_PER_TAIL * max(tail - 0.2, 0.0)
    linked = min(
        level.autocorrelation(baseline.around_level), level.autocorrelation(baseline.around_profile)
    )
    plain = max(  # 1 for white noise
        clip(2.5 * (1 - linked / INDEPENDENT), 0.0, 1.0),
        SHORT_TAIL_SHARE * clip(4 * (1 - tail / SHORT_TAIL), 0.0, 1.0),
    )
    least_change = tiny + (LEAST + plain * NOISE_LEAST) * baseline.noise
    margins = (
        *(JUMP_MARGIN, JUMP_MARGIN, LEVEL_MARGIN, LEVEL_MARGIN, MEAN_MARGIN, MEAN_MARGIN),
        *(SHIFT_MARGIN, SHIFT_MARGIN, SEASONAL_MARGIN, SEASONAL_MARGIN),
        *(SURPRISE_MARGIN, BURST_MARGIN, ERRATIC_MARGIN, QUIET_MARGIN),
    )
    for index in range(TRIGGERS):
        trigger = trigger_of(signals, index)
        if trigger.peak == triggers.LOWEST:
            continue
        soft = SHIFT <= index < SURPRISE or index >= ERRATIC
        margin = margins[index] + plain * (SOFT_NOISE_MARGIN if soft else NOISE_MARGIN)
        margin += (YOUTH_MARGIN if index < MEAN else SLOW_YOUTH_MARGIN) / (trigger.blocks + 1)
        least = SOFT_LEAST if soft else 3.0 if index == SURPRISE else least_change
        sudden = index < LEVEL or index == SURPRISE
        # Stillness builds up over several blocks. In a series that always moves, the normal
        # height must not keep pace with it.
        restless = index == QUIET and trigger.usual < 1.2
        most = LEAP if restless else leap if sudden else leap * SLOW_LEAP
        peaks = _peaks_of(signals, index)
        triggers.close_block(trigger, peaks, margin, least, most, 2 if sudden else 4)


@compiled
def start_over(signals: Record, baseline: Record) -> None:
    level.forget(baseline)
    clear(signals)
    for index in range(TRIGGERS):
        triggers.reset(trigger_of(signals, index), _peaks_of(signals, index))


@compiled
def settle(signals: Record, baseline: Record, new_level: float, noise: float) -> None:
    """Accept a lasting change: values now lie around `new_level`, with errors of size `noise`."""
    distance = new_level - baseline.level
    if abs(distance) > 1e12 * (min(abs(new_level), abs(baseline.level)) + baseline.swing + 1):
        start_over(signals, baseline)  # rounding would leave nothing of what was learnt
        return
    level.move_to(baseline, new_level)
    signals.shift = signals.seasonal = 0.0
    for upward in (LEVEL, MEAN):
        index = upward + (distance < 0)
        triggers.move(trigger_of(signals, index), _peaks_of(signals, index), abs(distance))
    growth = noise - baseline.noise
    if growth < 0.5 * baseline.noise:
        return
    # The heights are those that Gaussian noise of this size reaches in a few thousand rows.
    for index, height in ((JUMP, 4.5), (JUMP + 1, 4.5), (BURST, 2.4)):
        triggers.accept(trigger_of(signals, index), _peaks_of(signals, index), height * noise)
    for index, height in ((LEVEL, 4.5), (LEVEL + 1, 4.5), (MEAN, 0.8), (MEAN + 1, 0.8)):
        trigger = trigger_of(signals, index)
        triggers.accept(trigger, _peaks_of(signals, index), trigger.usual + height * growth)
    level.widen(baseline, noise)
