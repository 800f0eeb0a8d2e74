"""The first stage of a step: a row becomes the reservoir's drive and the readout's features.

Nothing here depends on a forecast, so this stage can run many rows ahead of the others.
"""

import math

import numpy as np

from adesn.core.jit import (
    Pointer,
    Record,
    address_of,
    clip,
    compiled,
    doubles,
    inlined,
    record,
    singles,
)
from adesn.core.layout import (
    CELL,
    LARGEST,
    LEVEL_FEATURES,
    SCALING,
    SEASON,
    SEASON_FEATURES,
    TRACK,
)

WILD = 30.0  # a change of this many spreads is believed only when the next value confirms it
BOUND = 1e3  # on a feature


@inlined
def _tame(track: Record, scaling: Record, history: Pointer, lags: int, actual: float) -> None:
    """Take in a value, so that one absurd number leaves no trace and a real jump is followed."""
    reach = WILD * max(scaling.spread, track.scale)
    change = actual - track.value if track.seen else 0.0
    wild = abs(change) > reach
    if not track.seen or (wild and track.wild):
        track.value = track.fast = track.slow = track.median = actual
        for i in range(lags):
            history[i] = actual
    else:
        track.value = track.value + math.copysign(reach, change) if wild else actual
    track.wild = wild and not track.wild
    track.seen = 1.0
    track.scale += 0.02 * (min(abs(change), reach) - track.scale)
    track.scale = max(track.scale, 1e-3 * scaling.scale)
    track.fast += 0.25 * (track.value - track.fast)
    track.slow += 0.04 * (track.value - track.slow)
    track.median += clip(
        0.3 * (track.value - track.median), -0.05 * track.scale, 0.05 * track.scale
    )


@inlined
def _median3(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@inlined
def _median5(a: float, b: float, c: float, d: float, e: float) -> float:
    return _median3(e, max(min(a, b), min(c, d)), min(max(a, b), max(c, d)))


@inlined
def phase_of(position: float, period: float, phases: int) -> int:
    """The entry of a season's table that a position falls in."""
    turns = (position + 0.5) / period
    return int(clip((turns - np.floor(turns)) * phases, 0.0, phases - 1.0))


@inlined
def _follow_seasons(
    plan: Record, stream: int, column: int, cell: Record, now: float, ahead: float, out: Pointer
) -> None:
    """Update an input's seasonal tables, and say what they expect of the next row."""
    scaling = record(address_of(plan) + plan.scaling, SCALING, column)
    track = record(stream + plan.track, TRACK, column)
    tables = singles(stream + plan.tables + 8 * column * plan.all_phases)
    expected = doubles(stream + plan.expected + 16 * column * plan.seasons)
    level = clip((track.value - scaling.centre) / scaling.spread, -1e30, 1e30)
    to_units = scaling.spread / cell.unit
    start = 0
    for s in range(plan.seasons):
        period = record(address_of(plan) + plan.season, SEASON, s).period
        if not math.isnan(cell.tamed):
            at = 2 * (start + phase_of(now, period, plan.phases[s]))
            profile = tables[at + 1]
            if math.isnan(profile):
                tables[at + 1] = level
            else:
                tables[at + 1] += 0.25 * (_median3(level, tables[at], profile) - profile) + 0.1 * (
                    level - profile
                )
            tables[at] = level
        at = 2 * (start + phase_of(ahead, period, plan.phases[s]))
        for kind in range(2):
            coming, current = tables[at + kind], expected[2 * s + kind]
            expected[2 * s + kind] = coming
            gap = 0.0 if math.isnan(coming) else coming - level
            move = 0.0 if math.isnan(coming - current) else coming - current
            out[SEASON_FEATURES * s + 2 * kind] = gap * to_units
            out[SEASON_FEATURES * s + 2 * kind + 1] = move * to_units
            if kind:
                cell.guesses[3] = track.value + gap * scaling.spread
        start += plan.phases[s]


@compiled
def encode(plan: Record, stream: int, slot: int, now: float, ahead: float) -> None:
    """Fill a slot whose cells hold the row's values. `now` and `ahead` are positions."""
    drive, features = doubles(slot + plan.drives), doubles(slot + plan.features)
    lags = plan.lags
    each = LEVEL_FEATURES + lags + SEASON_FEATURES * plan.seasons
    for c in range(plan.columns):
        cell = record(slot + plan.cell, CELL, c)
        scaling = record(address_of(plan) + plan.scaling, SCALING, c)
        cell.tamed, cell.reach = cell.actual, LARGEST
        cell.base, cell.unit = (0.0, 1.0) if plan.paper else (scaling.centre, scaling.spread)
        if c >= plan.inputs:
            continue
        track = record(stream + plan.track, TRACK, c)
        present = not math.isnan(cell.actual)
        if plan.paper:
            track.value = cell.actual if present else track.value
            drive[c] = features[c] = track.value
            continue

        history = doubles(stream + plan.history + 8 * c * lags)
        for i in range(lags - 1, 0, -1):
            history[i] = history[i - 1]
        history[0] = track.value
        if present:
            _tame(track, scaling, history, lags, cell.actual)
            cell.tamed = track.value
        value = cell.base = track.value
        cell.unit = scaling.scale
        cell.reach = WILD * max(scaling.spread, track.scale)
        per_unit = 1 / cell.unit
        level = (clip(value, scaling.low, scaling.high) - scaling.centre) / scaling.spread
        median5 = _median5(value, history[0], history[1], history[2], history[3])
        cell.guesses[0], cell.guesses[1] = value, track.fast
        cell.guesses[2] = cell.guesses[3] = track.median

        out = doubles(slot + plan.features + 8 * (1 + c * each))
        out[0] = level
        out[1] = (track.fast - value) * per_unit
        out[2] = (track.slow - value) * per_unit
        out[3] = (track.median - value) * per_unit
        out[4] = (_median3(value, history[0], history[1]) - value) * per_unit
        out[5] = (median5 - value) * per_unit
        out[6] = abs(history[0] - value) * per_unit
        for i in range(lags):
            out[LEVEL_FEATURES + i] = (history[i] - value) * per_unit
        seasonal = doubles(address_of(out) + 8 * (LEVEL_FEATURES + lags))
        _follow_seasons(plan, stream, c, cell, now, ahead, seasonal)
        for i in range(each):
            out[i] = clip(out[i], -BOUND, BOUND)
        drive[2 * c] = level
        drive[2 * c + 1] = clip(-0.5 * out[LEVEL_FEATURES], -4.0, 4.0)

    if not plan.paper:
        features[0] = 1.0
        drive[plan.drive - 2] = drive[plan.drive - 1] = 0.0
        if plan.seasons:
            turns = ahead / record(address_of(plan) + plan.season, SEASON, 0).period
            angle = 2 * math.pi * (turns - np.floor(turns))
            drive[plan.drive - 2], drive[plan.drive - 1] = math.sin(angle), math.cos(angle)
