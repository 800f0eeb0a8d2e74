"""The candidate paths that a forecast of many steps is blended from.

The model's own closed loop is best for the first steps. Further out it loses to plainer things: a
level, a seasonal profile, a trend. Which of them, and from where, is for `calibration` to find.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from adesn.core.alerts import signals_of
from adesn.core.clock import DAY, to_local, zone_table
from adesn.core.jit import Floats, Record
from adesn.core.layout import Shape
from adesn.core.signals import NODES

if TYPE_CHECKING:
    from adesn.core.stream import Stream

_PLAIN_PATHS = 7
_PATHS_A_SEASON = 4


class Paths(NamedTuple):
    time: Floats  # [H]
    values: Floats  # [targets, paths, H]; the first path is the closed loop
    drift: Floats  # [targets, H]: the change that the stream's own recent trend implies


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
        start, rise = loops[j, 0], trend[j] * leads
        free = column < shape.inputs and not shape.paper
        if free:
            drift[j] = _drift(signals, leads)
        driven = len(shape.target_columns) < shape.columns
        room = (scaling["high"] - scaling["low"]) * (1.0 if driven else 0.25)
        room = room + np.maximum(np.abs(rise), np.abs(drift[j]))
        low, high = min(scaling["low"], start) - room, max(scaling["high"], start) + room
        values[j] = np.clip(loops[j], low, high)
        # Other targets' own values must not reach their forecasts, and the paper has no more.
        if free and signals["rows"]:
            daily = _daily(signals, local, stream.model.step_seconds)
            paths = [start + drift[j], start + rise, signals["mean"], signals["base"]]
            paths += [daily, daily + signals["offset"] + rise]
            for latest, profile, period in _seasons(stream, column, local):
                smooth = _smooth(profile, int(period**0.5 / 3))
                paths += [latest, profile, smooth, profile + (start - profile[0]) + rise]
            for k, path in enumerate(paths, 1):
                values[j, k] = np.where(np.isnan(path), signals["mean"], path)
    return Paths(time, values, drift)


def _drift(signals: Record, leads: Floats) -> Floats:
    """The recent slope, carried on for a few times as long as it has held."""
    if signals["slope_rows"] < 96:
        return np.zeros(len(leads))
    reach = 8 * signals["slope_rows"]
    return np.asarray(signals["slope"] * reach * np.tanh(leads / reach))


def _daily(signals: Record, local: Floats, step: float | None) -> Floats:
    """The alert's coarse daily profile, which ignores incidents and follows level shifts."""
    known = np.flatnonzero(signals["support"])
    if not step or np.isnan(local[0]) or signals["rows"] * step < DAY or not len(known):
        return np.full(len(local), signals["base"])
    nodes = np.concatenate([known - NODES, known, known + NODES])
    profile = np.concatenate([signals["profile"][known]] * 3)
    return np.asarray(np.interp(local % DAY * (NODES / DAY), nodes, profile))


def _seasons(stream: "Stream", column: int, local: Floats) -> list[tuple[Floats, Floats, float]]:
    """For each season: the values of its last turn, its running profile, and its period."""
    network = stream.model.network
    step, months, origin = network.parameters["clock"].item()
    scaling = network.parameters["scaling"][column]
    if step and not months and not np.isnan(local[0]):
        positions = local / step - origin
    else:
        positions = stream.state["head"]["position"] + 1 + np.arange(len(local))
    found, first = [], 0
    periods = network.parameters["season"]["period"].tolist()
    for period, phases in zip(periods, network.layout.shape.phases, strict=True):
        at = np.minimum(((positions + 0.5) / period % 1 * phases).astype(int), phases - 1)
        entries = stream.state["tables"][column, first + at].astype(float)
        latest, profile = (scaling["centre"] + scaling["spread"] * entries).T
        found.append((latest, profile, period))
        first += phases
    return found


def _smooth(path: Floats, reach: int) -> Floats:
    """A moving mean over `reach` steps on either side, of the values that are known."""
    known, window = ~np.isnan(path), np.ones(2 * reach + 1)
    sums, counts = (np.convolve(x, window) for x in (np.where(known, path, 0.0), known))
    return np.asarray(sums / np.where(counts, counts, np.nan))[reach : reach + len(path)]
