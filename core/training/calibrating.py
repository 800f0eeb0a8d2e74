"""Learn how to blend paths, and how wide bands are, from forecasts within the training rows."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adesn.core.detect.bands import usual_error
from adesn.core.horizon.calibration import NORMAL_QUANTILES, TAILS, Calibration
from adesn.core.horizon.paths import candidates
from adesn.core.model import Model
from adesn.core.numeric.memory import Floats
from adesn.core.state.reasons import Reason
from adesn.core.state.records import LARGEST
from adesn.core.state.series import Rows

REPLAYED_ROWS = 12_000

SHARPNESS, STEPS, RATE = 8, 8, 2.0  # see _blend

_JUMPS = (Reason.JUMPED, Reason.DROPPED)
_GOLDEN = (math.sqrt(5) - 1) / 2


def calibrate(model: Model, series: Sequence[Rows], quick: bool) -> dict[str, NDArray[Any]]:
    """The arrays of a `Calibration`, from the end of the longest series."""
    longest = max(series, key=lambda rows: len(rows.values))
    values = np.clip(longest.values[-REPLAYED_ROWS:], -LARGEST, LARGEST)
    rows = Rows(values, longest.times[-REPLAYED_ROWS:])
    parameters, shape = model.network.parameters, model.network.layout.shape
    periods = parameters["season"]["period"].tolist()
    columns = list(shape.target_columns)
    trend = np.array([_trend(rows, c, periods, model.step_seconds) for c in columns])

    reach = min(len(values) // 4, int(np.clip(periods[0] if periods else 0, 256, 2048)))
    count = int(np.clip(20_000 / reach / len(columns) ** 0.5, 12, 64))
    paths, actual, noise = _forecast_from_origins(model, rows, trend, reach, 8 if quick else count)
    edges = [1, *(3 << k for k in range(0, 11, 1 + quick) if 3 << k < 0.7 * reach), reach]
    floors = np.maximum(1e-6 * parameters["scaling"]["scale"][columns], 1 / LARGEST)
    fits = [_fit(paths[:, j], actual[:, j], edges, floor) for j, floor in enumerate(floors)]
    if any(fit is None for fit in fits):
        return {}
    weights, errors, quantiles = map(np.array, zip(*filter(None, fits), strict=True))
    return Calibration(
        leads=np.sqrt(np.multiply(edges[:-1], np.subtract(edges[1:], 1))),
        weights=weights.astype(np.float32),
        errors=errors,
        quantiles=quantiles,
        gaps=np.abs(paths[..., 0] - paths[..., :1, 0]).max(axis=0) + (3 * noise + floors)[:, None],
        trend=trend,
        noise=noise + floors,
    )._asdict()


def _trend(rows: Rows, column: int, periods: list[float], step: float | None) -> float:
    """The median slope over whole seasons, if nearly all such slopes lean the same way."""
    values = rows.values[:, column]
    lag = len(values) // 3
    period = max((period for period in periods if period <= lag), default=1)
    lag = round(lag // period * period)
    steps = lag if np.isnan(rows.times[0]) else (rows.times[lag:] - rows.times[:-lag]) / (step or 1)
    slopes = (values[lag:] - values[:-lag]) / np.maximum(steps, 1)
    slopes = slopes[~np.isnan(slopes)]
    if not len(slopes):
        return 0.0
    low, middle, high = np.quantile(slopes, [0.1, 0.5, 0.9])
    return float(middle) if low * high > 0 else 0.0


def _forecast_from_origins(
    model: Model, rows: Rows, trend: Floats, reach: int, count: int
) -> tuple[Floats, Floats, Floats]:
    """Paths [origins, T, P, reach], the values that came [origins, T, reach], and noise [T]."""
    values, times = rows.values, rows.times
    # Origins at even distances could all fall at one time of day.
    shares = (np.arange(count) + np.arange(count) * _GOLDEN % 1) / count
    first, last = 0.35 * len(values), len(values) - reach // 2
    stream, done = model.stream("cold"), 0
    columns = list(model.network.layout.shape.target_columns)
    origins = np.unique((first + shares * (last - first)).astype(int))
    normal, paths, noise = values.copy(), [], []
    for origin in [*origins, len(values)]:
        steps = stream.run(values[done:origin], times[done:origin])
        # The band is for a series that behaves, so sudden incidents do not count.
        normal[done:origin][np.isin(steps.reason, _JUMPS)] = np.nan
        done = origin
        if origin < len(values):
            coming = _ahead(values, times, origin, reach, model.step_seconds)
            paths.append(candidates(model.network, stream.state, coming, trend).values)
            noise.append(usual_error(stream.state))
    actual = [_ahead(normal, times, o, reach, model.step_seconds)[:, columns].T for o in origins]
    return np.array(paths), np.array(actual), np.mean(noise, axis=0)


def _ahead(values: Floats, times: Floats, origin: int, reach: int, step: float | None) -> Floats:
    """The rows from `origin` on, one for each step: NaN where there is a gap."""
    rows, coming = values[origin : origin + reach], np.full((reach, values.shape[1]), np.nan)
    leads = np.arange(len(rows))
    if step and not np.isnan(times[0]):
        elapsed = times[origin : origin + reach] - times[origin - 1]
        leads = np.clip(np.rint(elapsed / step) - 1, 0, reach).astype(int)
    coming[leads[leads < reach]] = rows[leads < reach]
    return coming


def _fit(
    paths: Floats, actual: Floats, edges: list[int], floor: float
) -> tuple[Floats, Floats, Floats] | None:
    """One target's weights, errors and quantiles. None if too few values came to judge by."""
    misses = np.moveaxis(actual[:, None] - paths, 1, 2)  # [origins, leads, paths]
    weights: list[Floats] = []
    errors: list[float] = []
    scaled = []
    for start, stop in pairwise(edges):
        # A group borrows from its neighbours, which steadies it.
        group = misses[:, max(start * 2 // 3, 1) : stop * 3 // 2 : 1 + stop // 24]
        group = group.reshape(-1, paths.shape[1])
        group = group[~np.isnan(group[:, 0])]
        if len(group) < 4:
            if not weights:
                return None
            weights.append(weights[-1])
            errors.append(errors[-1])
            continue
        weights.append(_blend(group, floor))
        miss = group @ weights[-1]
        size = np.abs(miss)
        # One absurd value must not set the width at its lead.
        errors.append(np.minimum(size, 20 * np.quantile(size, 0.95) + floor).mean() + floor)
        scaled.append(miss / errors[-1])
    pooled = np.concatenate(scaled)
    quantiles = np.abs(np.quantile(pooled, [TAILS, 1 - TAILS]))
    return np.array(weights), np.array(errors), np.clip(quantiles, NORMAL_QUANTILES / 2, 1e3)


def _blend(misses: Floats, floor: float) -> Floats:
    """Weights, positive and with a sum of 1, that make the blend's absolute error small.

    A few steps of exponentiated gradient, from weights that favour the best single paths. Stopping
    early keeps them spread, which is safer than the best fit to so few origins.
    """
    sizes = np.abs(misses)
    losses = np.minimum(sizes, 20 * sizes.min(axis=1).mean() + 1e9 * floor).mean(axis=0) + floor
    weights = (losses.min() / losses) ** SHARPNESS + 1e-12
    for _ in range(STEPS):
        slope = np.sign(misses @ (weights / weights.sum())) @ misses / (len(misses) * losses.min())
        weights *= np.exp(-RATE * np.clip(slope - slope @ weights / weights.sum(), -0.5, 0.5))
    return np.asarray(weights / weights.sum())
