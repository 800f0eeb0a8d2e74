"""The first stage of a step: a row becomes the reservoir's drive and the readout's features.

Nothing here depends on a forecast, so this stage can run many rows ahead of the others.
"""

import math

import numpy as np

from adesn.core.layout import (
    CELL,
    CONSTANT,
    DRIVES,
    LAGS,
    LARGEST,
    LEVEL,
    LIMITED,
    SCALING,
    SEASON,
    SEASON_FEATURES,
    SEASONAL,
    SMOOTHER_COUNT,
    SMOOTHERS,
    TRACK,
)
from adesn.core.numeric.jit import clip, compiled, inlined
from adesn.core.numeric.memory import Pointer, Record, address_of, doubles, record, singles
from adesn.core.numeric.simd import VECTOR_BYTES, clamp, load, store, zeros
from adesn.core.simulator import simulate

WILD = 30.0  # a change of this many spreads is believed only when the next value confirms it
LEAD_RATE = 0.05  # of the running gap between a series and a seasonal table
BOUND = 1e6  # on a feature
LIMIT = 2.0  # on the clipped copies of features, in usual changes


@inlined
def _tame(track: Record, reach: float, history: Pointer, lags: int, actual: float) -> float:
    """Take in a value, so that one absurd number leaves no trace and a real jump is followed.

    Returns the size of the change, as far as it is believed.
    """
    change = actual - track.value if track.seen else 0.0
    wild = abs(change) > reach
    if not track.seen or (wild and track.wild):
        track.value = track.fast = track.slow = track.quick_median = track.median = actual
        for i in range(lags):
            history[i] = actual
    else:
        track.value = track.value + math.copysign(reach, change) if wild else actual
    track.wild = wild and not track.wild
    track.seen = 1.0
    return min(abs(change), reach)


@inlined
def _smooth(track: Record, change: float, least: float) -> None:
    """Move the running means, and the running medians, whose steps are bounded."""
    track.scale = max(track.scale + 0.03 * (change - track.scale), least)
    track.fast += 0.25 * (track.value - track.fast)
    track.slow += 0.04 * (track.value - track.slow)
    quick, slow = 0.3 * track.scale, 0.05 * track.scale
    track.quick_median += clip(0.5 * (track.value - track.quick_median), -quick, quick)
    track.median += clip(0.3 * (track.value - track.median), -slow, slow)


@inlined
def _median3(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@inlined
def _median5(a: float, b: float, c: float, d: float, e: float) -> float:
    return _median3(e, max(min(a, b), min(c, d)), min(max(a, b), max(c, d)))


@inlined
def _squash(x: float) -> float:
    """x when it is small, and about its square root when it is large."""
    return clip(x / math.sqrt(1 + abs(x)), -8.0, 8.0)


@inlined
def _wave(turns: float) -> float:
    """Two parabolas that stand in for a sine."""
    x = 2 * (turns - float(np.floor(turns))) - 1
    return 4 * x * (1 - abs(x))


@inlined
def phase_of(position: float, period: float, phases: int) -> int:
    """The entry of a season's table that a position falls in."""
    turns = (position + 0.5) / period
    return int(clip((turns - np.floor(turns)) * phases, 0.0, phases - 1.0))


@inlined
def _follow_seasons(
    plan: Record, stream: int, slot: int, column: int, present: bool, now: float, ahead: float
) -> None:
    """Update a column's seasonal tables, and note what they expect of the next row."""
    cell = record(slot + plan.cell, CELL, column)
    out = singles(slot + plan.features + column * VECTOR_BYTES + 4 * SEASONAL)
    scaling = record(address_of(plan) + plan.scaling, SCALING, column)
    tables = singles(stream + plan.tables + 8 * column * plan.all_phases)
    expected = doubles(stream + plan.expected + 32 * column * plan.seasons)
    level = clip((cell.base - scaling.centre) / scaling.spread, -1e30, 1e30)
    to_units = scaling.spread / cell.unit
    start = 0
    for s in range(plan.seasons):
        period = record(address_of(plan) + plan.season, SEASON, s).period
        if present:
            at = 2 * (start + phase_of(now, period, plan.phases[s]))
            latest, profile = tables[at], tables[at + 1]
            # The profile follows what two cycles agree on, at once if that is far away, and is
            # slow to follow one cycle alone.
            agreed = _median3(level, latest, profile) - profile
            agreed -= 0.7 * clip(agreed, -1.0, 1.0)
            alone = clip(level - profile, -2 / to_units, 2 / to_units)
            tables[at + 1] = level if math.isnan(profile) else profile + agreed + 0.1 * alone
            tables[at] = level
        at = 2 * (start + phase_of(ahead, period, plan.phases[s]))
        for kind in range(2):
            # One odd cycle says little about the next, so the latest value stays near the profile.
            coming = _median3(tables[at + kind], tables[at + 1] - 3.0, tables[at + 1] + 3.0)
            own = 4 * s + 2 * kind
            current, expected[own] = expected[own], coming
            if present and not math.isnan(current):
                lead = level - current - expected[own + 1]
                reach = 3 * record(stream + plan.track, TRACK, column).scale / scaling.spread
                expected[own + 1] += LEAD_RATE * clip(lead, -reach, reach)
            if not math.isnan(coming):
                gap = coming + expected[own + 1] - level
                out[SEASON_FEATURES * s + 2 * kind] = gap * to_units
                cell.guesses[2 + s] = cell.base + gap * scaling.spread
            if not math.isnan(coming - current):
                out[SEASON_FEATURES * s + 2 * kind + 1] = (coming - current) * to_units
        start += plan.phases[s]


@inlined
def _describe(cell: Record, track: Record, history: Pointer, lags: int, out: Pointer) -> None:
    """The features and guesses that come from a column's recent past."""
    value, per_unit = track.value, 1 / cell.unit
    median5 = _median5(value, history[0], history[1], history[2], history[3])
    cell.guesses[0], cell.guesses[1] = value, track.median
    # Seasons, where there are any, overwrite these.
    cell.guesses[2], cell.guesses[3], cell.guesses[4] = track.fast, median5, track.quick_median
    out[CONSTANT] = 1.0
    for i in range(lags):
        out[LAGS + i] = (history[i] - value) * per_unit
    median3 = _median3(value, history[0], history[1])
    smoothers = (median5, track.median, median3, track.quick_median, track.fast, track.slow)
    for i in range(SMOOTHER_COUNT):
        out[SMOOTHERS + i] = (smoothers[i] - value) * per_unit
        out[LIMITED + i] = clip((smoothers[i] - value) * per_unit, -LIMIT, LIMIT)
    for i in range(2):
        out[LIMITED + SMOOTHER_COUNT + i] = clip((history[i] - value) * per_unit, -LIMIT, LIMIT)


@inlined
def _encode_column(plan: Record, stream: int, slot: int, c: int, now: float, ahead: float) -> None:
    cell, track = record(slot + plan.cell, CELL, c), record(stream + plan.track, TRACK, c)
    scaling = record(address_of(plan) + plan.scaling, SCALING, c)
    history = doubles(stream + plan.history + 8 * c * plan.lags)
    for i in range(plan.lags - 1, 0, -1):
        history[i] = history[i - 1]
    history[0] = track.value
    cell.reach = max(scaling.reach, WILD * track.scale)
    actual = cell.actual if c < plan.inputs else simulate(plan, slot, c, history)
    present = not math.isnan(actual)
    if present:
        _smooth(track, _tame(track, cell.reach, history, plan.lags, actual), 1e-3 * scaling.scale)
    cell.base, cell.unit, cell.tamed = track.value, scaling.scale, cell.actual
    if not math.isnan(cell.actual):
        bounded = clip(cell.actual, scaling.low, scaling.high)
        cell.tamed = track.value if c < plan.inputs else bounded

    out = singles(slot + plan.features + c * VECTOR_BYTES)
    store(out, 0, zeros(out))
    level = (clip(track.value, scaling.low, scaling.high) - scaling.centre) / scaling.spread
    out[LEVEL] = level
    _describe(cell, track, history, plan.lags, out)
    _follow_seasons(plan, stream, slot, c, present, now, ahead)
    drive = doubles(slot + plan.drives + 8 * DRIVES * c)
    drive[0] = level
    drive[1] = scaling.agility * _squash((track.value - history[0]) / cell.unit)
    drive[2] = scaling.agility * _squash((track.value - track.median) / cell.unit)
    store(out, 0, clamp(load(out, 0), BOUND))


@inlined
def _encode_as_published(plan: Record, stream: int, slot: int) -> None:
    """The paper's model sees its inputs as they are. A missing one keeps its last value."""
    for c in range(plan.columns):
        cell = record(slot + plan.cell, CELL, c)
        cell.tamed, cell.base, cell.unit, cell.reach = cell.actual, 0.0, 1.0, LARGEST
        if c < plan.inputs:
            track = record(stream + plan.track, TRACK, c)
            track.value = track.value if math.isnan(cell.actual) else cell.actual
            out = doubles(slot + plan.features + c * VECTOR_BYTES)
            store(out, 0, zeros(out))
            out[LEVEL] = doubles(slot + plan.drives)[c] = track.value


@compiled
def encode(plan: Record, stream: int, slot: int, now: float, ahead: float) -> None:
    """Fill a slot whose cells hold the row's values. `now` and `ahead` are positions."""
    if plan.paper:
        _encode_as_published(plan, stream, slot)
        return
    for c in range(plan.columns):
        _encode_column(plan, stream, slot, c, now, ahead)
    phase = doubles(slot + plan.drives + 8 * DRIVES * plan.columns)
    phase[0] = phase[1] = 0.0
    if plan.seasons:
        season = record(address_of(plan) + plan.season, SEASON, 0)
        turns = ahead / season.period
        phase[0], phase[1] = season.pull * _wave(turns), season.pull * _wave(turns + 0.25)
