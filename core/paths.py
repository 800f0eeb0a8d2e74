"""The candidate paths that a forecast of many steps is blended from.

The model's own closed loop is best for the first steps. Further out it loses to plainer things: a
level, a seasonal profile, a trend. Which of them, and from where, is for `calibration` to find.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from adesn.core.alerts import signals_of
from adesn.core.clock import to_local, zone_table
from adesn.core.layout import Shape
from adesn.core.numeric.memory import Floats, Record
from adesn.core.signals import NODES

if TYPE_CHECKING:
    from adesn.core.stream import Stream

_PLAIN_PATHS = 7
_PATHS_A_SEASON = 4
MEAN_PATH = 3  # the recent level
BASE_PATH = 4  # the long-run level
USUAL_PATH = 5  # the alert's profile, or that level
_LOOP_TREND = 16  # steps for which the closed loop is trusted with a trend
_STEADY_ROWS = 96  # for which a slope must have held before it is carried on


class Paths(NamedTuple):
    time: Floats  # [H]
    values: Floats  # [targets, paths, H]; the first path is the closed loop
    drift: Floats  # [targets, H]: what the stream's recent slope would add to the paths


def path_count(shape: Shape) -> int:
    return _PLAIN_PATHS + _PATHS_A_SEASON * len(shape.phases)


def candidates(stream: "Stream", rows: Floats, trend: Floats) -> Paths:
    """The paths over the next len(rows) steps. `trend` is each target's slope in training."""
    network = stream.model.network
    shape, horizon = network.layout.shape, len(rows)
    ahead = stream.roll_out(rows)
    loops = np.vstack([stream.latest().value, ahead.value[:-1]]).T
    time, leads = ahead.time.copy(), np.arange(horizon, dtype=float)
    local = time if np.isnan(time[0]) else to_local(time, zone_table(network.spec.timezone))
    values = np.empty((len(loops), path_count(shape), horizon))
    drift = np.zeros(loops.shape)
    for j, column in enumerate(shape.target_columns):
        scaling = network.parameters["scaling"][column]
        signals = signals_of(stream.state["alert"][j])
        # Other targets' own values must not reach their forecasts, and the paper has no more.
        free = column < shape.inputs and not shape.paper and signals["rows"] > 0
        start, rise = loops[j, 0], _slope(signals, trend[j], bool(shape.phases)) * leads * free
        driven = len(shape.target_columns) < shape.columns
        room = (scaling["high"] - scaling["low"]) * (1.0 if driven else 0.25) + np.abs(rise)
        low, high = min(scaling["low"], start) - room, max(scaling["high"], start) + room
        values[j] = np.clip(loops[j], low, high)
        if not free:
            continue
        usual = _usual(signals, _positions(stream, j, local))
        paths = [start - rise, start, signals["mean"], signals["base"]]
        paths += [usual, usual + signals["offset"]]
        since_shift = signals["rows"] - signals["moved_at"] if signals["moved_at"] else np.inf
        for period, latest, profile, smooth in _seasons(stream, column, local):
            # A season's table takes a turn to see a level shift, and several to believe it.
            if since_shift < period:
                latest = usual
            if since_shift < 5 * period:
                profile = smooth = latest
            # Under a trend each entry is as old as its place in the turn, so the turn is a ramp.
            moved = profile - rise[(leads % period).astype(int)] + (start - profile[0])
            paths += [latest, profile, smooth, moved]
        for k, path in enumerate(paths, 1):
            values[j, k] = np.where(np.isnan(path), signals["mean"], path) + rise
        if rise[-1] and not driven and horizon > _LOOP_TREND:
            # The loop sees levels only within their training range, and soon loses a trend.
            steady = values[j, -1 if shape.phases else 2, _LOOP_TREND:]
            values[j, 0, _LOOP_TREND:] = values[j, 0, _LOOP_TREND] + steady - steady[0]
        if signals["slope_rows"] >= _STEADY_ROWS:
            reach = 8 * signals["slope_rows"]
            drift[j] = signals["slope"] * reach * np.tanh(leads / reach) - rise
    return Paths(time, values, drift)


def _slope(signals: Record, trend: float, seasonal: bool) -> float:
    """The trend of the training rows, unless the stream has plainly left it."""
    left = abs(signals["slope"] - trend) > 2 * signals["slope_wobble"] + 0.1 * abs(trend)
    return float(signals["slope"] if trend and left and not seasonal else trend)


def _positions(stream: "Stream", target: int, local: Floats) -> Floats:
    """Of the coming rows, as a target's alert counts them."""
    if stream.model.step_seconds and not np.isnan(local[0]):
        return local / stream.model.step_seconds
    latest = signals_of(stream.state["alert"][target])["position"]
    return np.asarray(latest + stream.state["outlook"]["steps"][target] + 1 + np.arange(len(local)))


def _usual(signals: Record, positions: Floats) -> Floats:
    """The alert's coarse profile, which ignores incidents and follows level shifts."""
    known = np.flatnonzero(signals["support"])
    if not 0 < signals["period"] <= signals["rows"] or not len(known):
        return np.full(len(positions), signals["base"])
    nodes = np.concatenate([known - NODES, known, known + NODES])
    profile = np.concatenate([signals["profile"][known]] * 3)
    return np.asarray(np.interp(positions / signals["period"] % 1 * NODES, nodes, profile))


def _seasons(
    stream: "Stream", column: int, local: Floats
) -> Iterator[tuple[float, Floats, Floats, Floats]]:
    """For each season: its period, its last turn, its running profile, and that smoothed."""
    network = stream.model.network
    step, months, origin = network.parameters["clock"].item()
    scaling = network.parameters["scaling"][column]
    if step and not months and not np.isnan(local[0]):
        positions = local / step - origin
    else:
        positions = stream.state["head"]["position"] + 1 + np.arange(len(local))
    periods, first = network.parameters["season"]["period"].tolist(), 0
    for period, phases in zip(periods, network.layout.shape.phases, strict=True):
        table = stream.state["tables"][column, first : first + phases]
        first += phases
        reach = int(phases**0.5 / 3)
        at = ((positions + 0.5) / period % 1 * phases).astype(int)
        at = np.concatenate([at[0] + np.arange(-reach, 0), at, at[-1] + np.arange(1, reach + 1)])
        latest, profile = (
            scaling["centre"] + scaling["spread"] * table[at % phases].astype(float)
        ).T
        known, window = ~np.isnan(profile), np.ones(2 * reach + 1)
        sums, counts = (
            np.convolve(x, window, "valid") for x in (np.where(known, profile, 0), known)
        )
        smooth = sums / np.where(counts, counts, np.nan)
        latest, profile = latest[reach:][: len(local)], profile[reach:][: len(local)]
        yield period, latest, profile, smooth
