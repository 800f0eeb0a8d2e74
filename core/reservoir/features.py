"""The first stage of a step: a row becomes the reservoir's drive and the readout's features.

Nothing here depends on a forecast, so this stage can run many rows ahead of the others.
"""

import math

import numpy as np

from adesn.core.baseline import seasons
from adesn.core.numeric.jit import compiled, inlined
from adesn.core.numeric.memory import Pointer, Record, doubles, singles
from adesn.core.numeric.scalars import clip, ewma, median3, median5
from adesn.core.numeric.simd import clamp, load, store, zeros
from adesn.core.reservoir.simulator import simulate
from adesn.core.state.access import (
    cell_of,
    drive_of,
    drives_of,
    features_at,
    phase_drive_of,
    phase_of,
    recent_of,
    scaling_of,
    season_ahead_of,
    season_features_of,
    season_of,
    track_of,
)
from adesn.core.state.frames import (
    CONSTANT,
    LAGS,
    LEVEL,
    LIMITED,
    LIMITED_LAGS,
    SEASONAL,
    SMOOTHER_COUNT,
    SMOOTHERS,
)
from adesn.core.state.records import FIRST_SEASON, LARGEST, LAST_VALUE, MAX_SEASONS, RUNNING_MEDIAN

WILD = 30.0  # a change of this many spreads is believed only when the next value confirms it
BOUND = 1e6  # on a feature
LIMIT = 2.0  # on the clipped copies of features, in usual changes

# Rates of EWMAs.
SCALE_RATE, FAST_RATE, SLOW_RATE = 0.03, 0.25, 0.04
# A running median takes Huber steps: a rate, and the largest step in usual changes.
QUICK_MEDIAN_RATE, QUICK_MEDIAN_STEP = 0.5, 0.3
MEDIAN_RATE, MEDIAN_STEP = 0.3, 0.05


@inlined
def _tame(track: Record, reach: float, recent: Pointer, lags: int, actual: float) -> float:
    """Take in a value, so that one absurd number leaves no trace and a real jump is followed.

    Returns the size of the change, as far as it is believed.
    """
    change = actual - track.value if track.seen else 0.0
    wild = abs(change) > reach
    if not track.seen or (wild and track.wild):
        track.value = track.fast = track.slow = track.quick_median = track.median = actual
        for i in range(lags):
            recent[i] = actual
    else:
        track.value = track.value + math.copysign(reach, change) if wild else actual
    track.wild = wild and not track.wild
    track.seen = 1.0
    return min(abs(change), reach)


@inlined
def _smooth(track: Record, change: float, least: float) -> None:
    track.scale = max(ewma(track.scale, change, SCALE_RATE), least)
    track.fast = ewma(track.fast, track.value, FAST_RATE)
    track.slow = ewma(track.slow, track.value, SLOW_RATE)
    quick, slow = QUICK_MEDIAN_STEP * track.scale, MEDIAN_STEP * track.scale
    track.quick_median += clip(
        QUICK_MEDIAN_RATE * (track.value - track.quick_median), -quick, quick
    )
    track.median += clip(MEDIAN_RATE * (track.value - track.median), -slow, slow)


@inlined
def _squash(x: float) -> float:
    """x / sqrt(1 + |x|): x when it is small, and about its square root when it is large."""
    return clip(x / math.sqrt(1 + abs(x)), -8.0, 8.0)


@inlined
def _wave(cycles: float) -> float:
    """Two parabolas that stand in for a sine."""
    x = 2 * (cycles - float(np.floor(cycles))) - 1
    return 4 * x * (1 - abs(x))


@inlined
def _describe_seasons(
    plan: Record, frame: Record, column: int, present: bool, now: float, ahead: float
) -> None:
    """Update a column's seasonal tables, and note what they expect of the next row."""
    stream, cell, scaling = frame.stream, cell_of(plan, frame, column), scaling_of(plan, column)
    level = clip((cell.base - scaling.centre) / scaling.spread, -1e30, 1e30)
    seen = level if present else math.nan
    to_changes = scaling.spread / cell.unit
    reach = seasons.LEAD_REACH * track_of(plan, stream, column).scale / scaling.spread
    first = 0
    for s in range(plan.seasons):
        period, phases = season_of(plan, s).period, plan.phases[s]
        if present:
            at = first + seasons.phase_at(now, period, phases)
            seasons.learn(phase_of(plan, stream, column, at), level, to_changes)
        coming = phase_of(plan, stream, column, first + seasons.phase_at(ahead, period, phases))
        own, out = (
            season_ahead_of(plan, stream, column, s),
            season_features_of(plan, frame, column, s),
        )
        for foresight, entry, features in (
            (own.latest, coming.latest, out.latest),
            (own.profile, coming.profile, out.profile),
        ):
            expected, change = seasons.foresee(foresight, entry, coming.profile, seen, reach)
            if not math.isnan(foresight.coming):
                features.gap = (expected - level) * to_changes
                cell.guesses[FIRST_SEASON + s] = cell.base + (expected - level) * scaling.spread
            if not math.isnan(change):
                features.change = change * to_changes
        first += phases


@inlined
def _describe(cell: Record, track: Record, recent: Pointer, lags: int, out: Pointer) -> None:
    """The features and guesses that come from a column's recent past."""
    value, per_unit = track.value, 1 / cell.unit
    of_five = median5(value, recent[0], recent[1], recent[2], recent[3])
    cell.guesses[LAST_VALUE], cell.guesses[RUNNING_MEDIAN] = value, track.median
    # Seasons, where there are any, take these places.
    stand_ins = (track.fast, of_five, track.quick_median)
    for s in range(MAX_SEASONS):
        cell.guesses[FIRST_SEASON + s] = stand_ins[s]
    out[CONSTANT] = 1.0
    for i in range(lags):
        out[LAGS + i] = (recent[i] - value) * per_unit
    of_three = median3(value, recent[0], recent[1])
    smoothers = (of_five, track.median, of_three, track.quick_median, track.fast, track.slow)
    for i in range(SMOOTHER_COUNT):
        out[SMOOTHERS + i] = (smoothers[i] - value) * per_unit
        out[LIMITED + i] = clip((smoothers[i] - value) * per_unit, -LIMIT, LIMIT)
    for i in range(SEASONAL - LIMITED_LAGS):
        out[LIMITED_LAGS + i] = clip((recent[i] - value) * per_unit, -LIMIT, LIMIT)


@inlined
def _encode_column(plan: Record, frame: Record, c: int, now: float, ahead: float) -> None:
    cell, scaling = cell_of(plan, frame, c), scaling_of(plan, c)
    track, recent = track_of(plan, frame.stream, c), recent_of(plan, frame.stream, c)
    for i in range(plan.lags - 1, 0, -1):
        recent[i] = recent[i - 1]
    recent[0] = track.value
    cell.reach = max(scaling.reach, WILD * track.scale)
    actual = cell.actual if c < plan.inputs else simulate(plan, frame, c, recent)
    present = not math.isnan(actual)
    if present:
        _smooth(track, _tame(track, cell.reach, recent, plan.lags, actual), 1e-3 * scaling.scale)
    cell.base, cell.unit, cell.tamed = track.value, scaling.scale, cell.actual
    if not math.isnan(cell.actual):
        bounded = clip(cell.actual, scaling.low, scaling.high)
        cell.tamed = track.value if c < plan.inputs else bounded

    out = singles(features_at(plan, frame, c))
    store(out, 0, zeros(out))
    level = (clip(track.value, scaling.low, scaling.high) - scaling.centre) / scaling.spread
    out[LEVEL] = level
    _describe(cell, track, recent, plan.lags, out)
    _describe_seasons(plan, frame, c, present, now, ahead)
    drive = drive_of(plan, frame, c)
    drive.level = level
    drive.change = scaling.agility * _squash((track.value - recent[0]) / cell.unit)
    drive.deviation = scaling.agility * _squash((track.value - track.median) / cell.unit)
    store(out, 0, clamp(load(out, 0), BOUND))


@inlined
def _encode_as_published(plan: Record, frame: Record) -> None:
    """The paper's model sees its inputs as they are. A missing one keeps its last value."""
    for c in range(plan.columns):
        cell = cell_of(plan, frame, c)
        cell.tamed, cell.base, cell.unit, cell.reach = cell.actual, 0.0, 1.0, LARGEST
        if c < plan.inputs:
            track = track_of(plan, frame.stream, c)
            track.value = track.value if math.isnan(cell.actual) else cell.actual
            out = doubles(features_at(plan, frame, c))
            store(out, 0, zeros(out))
            out[LEVEL] = drives_of(plan, frame)[c] = track.value


@compiled
def encode(plan: Record, frame: Record, now: float, ahead: float) -> None:
    """Fill a frame whose cells hold the row's values. `now` and `ahead` are positions."""
    if plan.paper:
        _encode_as_published(plan, frame)
        return
    for c in range(plan.columns):
        _encode_column(plan, frame, c, now, ahead)
    phase = phase_drive_of(plan, frame)
    phase.sine = phase.cosine = 0.0
    if plan.seasons:
        season = season_of(plan, 0)
        cycles = ahead / season.period
        phase.sine, phase.cosine = season.pull * _wave(cycles), season.pull * _wave(cycles + 0.25)
