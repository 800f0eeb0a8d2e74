"""The candidate paths that a forecast of many steps is blended from.

The model's own closed loop is best for the first steps. Further out it loses to plainer things: a
level, a seasonal profile, a trend. Which of them, and from where, is for `calibration` to find.
"""

from typing import NamedTuple

import numpy as np

from adesn.core.baseline.level import rows_since_shift
from adesn.core.baseline.profile import profile_path
from adesn.core.baseline.seasons import season_paths
from adesn.core.baseline.trend import standing_slope, steady_rise
from adesn.core.engine.outlook import roll_out, standing
from adesn.core.numeric.memory import Floats
from adesn.core.state.clock import to_local, zone_table
from adesn.core.state.layout import Shape
from adesn.core.state.network import Buffer, Network

_PLAIN_PATHS = 7
_PATHS_A_SEASON = 4
LOOP_PATH = 0  # the model's closed loop
HELD_PATH = 2  # the one-step forecast, carried on along the trend
MEAN_PATH = 3  # the recent level
BASE_PATH = 4  # the long-run level
USUAL_PATH = 5  # the baseline's profile, or that level
_LOOP_TREND = 16  # steps for which the closed loop is trusted with a trend


class Paths(NamedTuple):
    time: Floats  # [H]
    values: Floats  # [targets, paths, H]
    drift: Floats  # [targets, H]: what the stream's recent slope would add to the paths


def path_count(shape: Shape) -> int:
    return _PLAIN_PATHS + _PATHS_A_SEASON * len(shape.phases)


def candidates(network: Network, state: Buffer, rows: Floats, trend: Floats) -> Paths:
    """The paths over the next len(rows) steps. `trend` is each target's slope in training."""
    shape, horizon = network.layout.shape, len(rows)
    ahead = roll_out(network, state, rows)
    loops = np.vstack([standing(network, state).value, ahead.value[:-1]]).T
    time, leads = ahead.time.copy(), np.arange(horizon, dtype=float)
    local = time if np.isnan(time[0]) else to_local(time, zone_table(network.spec.timezone))
    values = np.empty((len(loops), path_count(shape), horizon))
    drift = np.zeros(loops.shape)
    for j, column in enumerate(shape.target_columns):
        scaling = network.parameters["scaling"][column]
        baseline = state["baseline"][j]
        # Other targets' own values must not reach their forecasts, and the paper has no more.
        free = column < shape.inputs and not shape.paper and baseline["rows"] > 0
        start = loops[j, 0]
        rise = standing_slope(baseline, trend[j], bool(shape.phases)) * leads * free
        driven = len(shape.target_columns) < shape.columns
        room = (scaling["high"] - scaling["low"]) * (1.0 if driven else 0.25) + np.abs(rise)
        low, high = min(scaling["low"], start) - room, max(scaling["high"], start) + room
        values[j] = np.clip(loops[j], low, high)
        if not free:
            continue
        usual = profile_path(baseline, _positions(network, state, j, local))
        paths = [start - rise, start, baseline["recent"], baseline["level"]]
        paths += [usual, usual + baseline["offset"]]
        since_shift = rows_since_shift(baseline)
        for period, latest, profile, smooth in season_paths(network, state, column, local):
            # A season's table takes a cycle to see a level shift, and several to believe it.
            if since_shift < period:
                latest = usual
            if since_shift < 5 * period:
                profile = smooth = latest
            # Under a trend each entry is as old as its place in the cycle, so a cycle is a ramp.
            moved = profile - rise[(leads % period).astype(int)] + (start - profile[0])
            paths += [latest, profile, smooth, moved]
        for k, path in enumerate(paths, 1):
            values[j, k] = np.where(np.isnan(path), baseline["recent"], path) + rise
        if rise[-1] and not driven and horizon > _LOOP_TREND:
            # The loop sees levels only within their training range, and soon loses a trend.
            steady = values[j, -1 if shape.phases else HELD_PATH, _LOOP_TREND:]
            values[j, LOOP_PATH, _LOOP_TREND:] = (
                values[j, LOOP_PATH, _LOOP_TREND] + steady - steady[0]
            )
        if (recent_rise := steady_rise(baseline, leads)) is not None:
            drift[j] = recent_rise - rise
    return Paths(time, values, drift)


def _positions(network: Network, state: Buffer, target: int, local: Floats) -> Floats:
    """Of the coming rows, as a target's baseline counts them."""
    if network.step_seconds and not np.isnan(local[0]):
        return local / network.step_seconds
    latest = state["baseline"]["position"][target] + state["outlook"]["steps"][target]
    return np.asarray(latest + 1 + np.arange(len(local)))
