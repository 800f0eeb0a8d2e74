"""Forecasts of many steps: a blend of candidate paths that depends on the lead, and its band."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, Field

from adesn.core.detect.bands import usual_error
from adesn.core.engine.outlook import standing
from adesn.core.horizon.calibration import TAILS, Calibration
from adesn.core.horizon.paths import BASE_PATH, MEAN_PATH, USUAL_PATH, Paths, candidates
from adesn.core.numeric.errors import AdesnError, DataError
from adesn.core.numeric.memory import Floats
from adesn.core.state.network import Buffer, Network
from adesn.core.state.records import LARGEST
from adesn.core.state.series import as_floats
from adesn.core.state.spec import Spec

MAX_HORIZON = 10_000
CAUTION = 1.25  # the errors were measured on the rows that chose the weights


class Moment(BaseModel):
    """A row of a forecast."""

    step: int = Field(description="The next row is step 1.")
    time: float | None = Field(description="Epoch seconds; null without a time axis.")


class Crossing(BaseModel):
    """When a threshold is first reached, within the horizon."""

    direction: Literal["up", "down"] = Field(
        description="`up` if the threshold is above the latest value."
    )
    forecast: Moment | None = Field(description="When the forecast reaches it.")
    band: Moment | None = Field(description="When the nearer edge of the band does.")


@dataclass(frozen=True)
class Forecast:
    """`time` is [H]; `value`, `lower` and `upper` are [H, targets]; `latest` is [targets]."""

    targets: tuple[str, ...]
    time: Floats
    value: Floats
    lower: Floats
    upper: Floats
    latest: Floats  # the last values that arrived, or the first forecasts if none has

    def crossing(self, target: str, threshold: float) -> Crossing:
        """When a target first reaches a threshold, from the side that it is on now."""
        if target not in self.targets:
            raise AdesnError(f"{target!r} is not a target. The model has {list(self.targets)}.")
        if not math.isfinite(threshold):
            raise AdesnError("The threshold must be a finite number.")
        j = self.targets.index(target)
        up = threshold >= self.latest[j]

        def first(path: Floats) -> Moment | None:
            hits = np.flatnonzero(path[:, j] >= threshold if up else path[:, j] <= threshold)
            if not len(hits):
                return None
            time = self.time[hits[0]]
            return Moment(step=hits[0] + 1, time=None if np.isnan(time) else time)

        edge = self.upper if up else self.lower
        return Crossing(
            direction="up" if up else "down", forecast=first(self.value), band=first(edge)
        )


def forecast(
    network: Network,
    state: Buffer,
    learnt: Calibration,
    horizon: int,
    future: Mapping[str, ArrayLike] | None,
) -> Forecast:
    """The next `horizon` rows. The first is the stream's standing prediction."""
    if not 1 <= horizon <= MAX_HORIZON:
        raise AdesnError(f"The horizon must be from 1 to {MAX_HORIZON}.")
    spec = network.spec
    paths = candidates(network, state, _future_rows(spec, horizon, future or {}), learnt.trend)
    now, options = standing(network, state), state["options"]
    value, lower, upper = np.empty((3, horizon, len(spec.targets)))
    for j in range(len(spec.targets)):
        incident = state["baseline"]["frozen_rows"][j]
        path = np.clip(_blend(paths, learnt, j, incident), -LARGEST, LARGEST)
        value[:, j] = path = np.clip(path, options["valid_min"], options["valid_max"])
        first = np.abs([now.lower[0, j], now.upper[0, j]] - now.value[0, j])
        below, above = _widths(state, learnt, j, first, horizon)
        if incident:  # it may end, so leave room for the way back
            away = path - paths.values[j, USUAL_PATH]
            below, above = below + np.maximum(away, 0), above + np.maximum(-away, 0)
        lower[:, j] = np.maximum(path - below, options["valid_min"])
        upper[:, j] = np.minimum(path + above, options["valid_max"])
    value[0], lower[0], upper[0] = now.value[0], now.lower[0], now.upper[0]
    last = state["outlook"]["last"]
    latest = np.where(np.isnan(last), value[0], last)
    return Forecast(tuple(spec.targets), paths.time, value, lower, upper, latest)


def _future_rows(spec: Spec, horizon: int, future: Mapping[str, ArrayLike]) -> Floats:
    """Rows that hold the inputs which the model cannot predict."""
    outside = [name for name in spec.input_names if name not in spec.targets]
    for name in future:
        if name not in outside:
            raise DataError(
                f"{name!r} takes no future values. Only inputs that are not targets do, "
                f"and this model has {outside or 'none'}."
            )
    rows = np.full((horizon, len(spec.columns)), np.nan)
    for name in outside:
        given = as_floats(future.get(name, []), f"The values of {name!r}").ravel()
        if len(given) < horizon - 1:
            raise DataError(
                f"A horizon of {horizon} needs the next {horizon - 1} values of the input "
                f"{name!r}, and {len(given)} were given."
            )
        rows[:-1, spec.columns.index(name)] = given[: horizon - 1]
    return rows


def _blend(paths: Paths, learnt: Calibration, target: int, incident: float) -> Floats:
    values = paths.values[target]
    # A path that starts much further from the present than it ever did in training describes a
    # series that has since moved, so it is carried along.
    gap = values[0, 0] - values[:, 0]
    moved = np.clip(np.abs(gap) / learnt.gaps[target] - 1.25, 0.0, 1.0)[:, None]
    # A spike is no move: it must have lasted, as an incident or long enough to draw the mean along.
    drawn = 1 - abs(gap[MEAN_PATH]) / (abs(gap[BASE_PATH]) + learnt.noise[target])
    moved *= np.clip(max(incident / 48, 2 * drawn), 0.0, 1.0)
    values = values + moved * gap[:, None] + moved[BASE_PATH] * paths.drift[target]
    leads = np.arange(values.shape[1])
    weights = np.array([np.interp(leads, learnt.leads, w) for w in learnt.weights[target].T])
    return np.asarray(values[0, 0] + (weights * (values - values[0, 0])).sum(axis=0))


def _widths(state: Buffer, learnt: Calibration, target: int, first: Floats, horizon: int) -> Floats:
    """[2, horizon]: how far the band reaches below and above. `first` is the same for one step."""
    leads = np.arange(horizon)
    errors = np.maximum.accumulate(learnt.errors[target])
    # Beyond the leads that were tried, errors grow as they did, at most like a random walk's.
    earlier = max(len(errors) - 4, 0)
    span = math.log(learnt.leads[-1] / learnt.leads[earlier])
    power = np.clip(math.log(errors[-1] / errors[earlier]) / (span or 1) * 1.25, 0.05, 0.5)
    sizes = (
        np.interp(leads, learnt.leads, errors) * np.maximum(leads / learnt.leads[-1], 1) ** power
    )

    tail = -math.log((1 - state["options"]["coverage"]) / 2)
    known, quantiles = -np.log(TAILS), learnt.quantiles[target]
    steepness = np.abs(quantiles[:, -1] - quantiles[:, -3]) / (known[-1] - known[-3])
    factors = np.array([np.interp(tail, known, side) for side in quantiles])
    factors += steepness * max(tail - known[-1], 0.0)

    # A series that has grown noisier widens the band in step. A lull narrows it less: it may end.
    change = min(float(usual_error(state)[target]) / learnt.noise[target], LARGEST)
    widths = CAUTION * max(change, change**0.5) * factors[:, None] * np.minimum(sizes, LARGEST)
    fading = 0.5 + 0.5 / (1 + leads / 16)
    return np.asarray(np.maximum(widths, first[:, None] * fading))
