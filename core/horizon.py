"""Forecasts of many steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel

from adesn.core.errors import AdesnError, DataError, FormatError
from adesn.core.series import Rows, as_floats

if TYPE_CHECKING:
    from adesn.core.model import Model
    from adesn.core.stream import Stream

MAX_HORIZON = 10_000
_KNOTS = 2 ** np.arange(11)


class Moment(BaseModel):
    """A row of a forecast; the next row is step 1."""

    step: int
    time: float | None


class Crossing(BaseModel):
    """When a forecast, and the nearer edge of its band, first reach a threshold."""

    direction: Literal["up", "down"]
    forecast: Moment | None
    band: Moment | None


@dataclass(frozen=True)
class Forecast:
    """`time` is [H], and `value`, `lower` and `upper` are [H, targets]."""

    targets: tuple[str, ...]
    time: NDArray[np.float64]
    value: NDArray[np.float64]
    lower: NDArray[np.float64]
    upper: NDArray[np.float64]

    def crossing(self, target: str, threshold: float) -> Crossing:
        if target not in self.targets:
            raise AdesnError(f"{target!r} is not a target. The model has {list(self.targets)}.")
        j = self.targets.index(target)
        up = threshold >= self.value[0, j]

        def first(path: NDArray[np.float64]) -> Moment | None:
            hits = np.flatnonzero(path[:, j] >= threshold if up else path[:, j] <= threshold)
            if not len(hits):
                return None
            time = self.time[hits[0]]
            return Moment(step=hits[0] + 1, time=None if np.isnan(time) else time)

        edge = self.upper if up else self.lower
        return Crossing(
            direction="up" if up else "down", forecast=first(self.value), band=first(edge)
        )


def calibrate(
    model: "Model", series: Sequence[Rows], splits: Sequence[int], quick: bool
) -> dict[str, NDArray[Any]]:
    """How changes grow with the horizon. Rows from `splits[i]` on were held out of the readout."""
    if quick:
        return {}
    columns = list(model.network.layout.shape.target_columns)
    values = np.clip(series[-1].values[-8192:, columns], -1e100, 1e100)
    sizes = np.zeros((len(_KNOTS), len(columns)))
    for k, lag in enumerate(_KNOTS[len(values) > _KNOTS]):
        sizes[k] = np.nan_to_num(np.abs(values[lag:] - values[:-lag])).mean(axis=0)
    return {"growth": np.maximum.accumulate((sizes + 1e-100) / (sizes[0] + 1e-100))}


def check_calibration(model: "Model") -> None:
    """Refuse a stored calibration that `calibrate` cannot have made."""
    growth = model.calibration.get("growth")
    shape = (len(_KNOTS), len(model.spec.targets))
    if growth is not None and (growth.shape != shape or not np.isfinite(growth).all()):
        raise FormatError("The model is damaged: its horizon calibration is not valid.")


def forecast(stream: "Stream", horizon: int, future: Mapping[str, ArrayLike] | None) -> Forecast:
    if not 1 <= horizon <= MAX_HORIZON:
        raise AdesnError(f"The horizon must be from 1 to {MAX_HORIZON}.")
    spec = stream.model.spec
    rows = np.full((horizon, len(spec.columns)), np.nan)
    for c, name in enumerate(spec.input_names):
        if name not in spec.targets and horizon > 1:
            given = as_floats((future or {}).get(name, []), f"The values of {name!r}").ravel()
            if len(given) < horizon - 1:
                raise DataError(f"This horizon needs the next {horizon - 1} values of {name!r}.")
            rows[:-1, c] = given[: horizon - 1]
    now, path = stream.latest(), stream.roll_out(rows)
    value = np.vstack([now.value, path.value[:-1]])
    steps = np.arange(1, horizon + 1)
    growth = np.sqrt(steps)[:, None]
    if "growth" in stream.model.calibration:
        growth = np.column_stack(
            [np.interp(steps, _KNOTS, g) for g in stream.model.calibration["growth"].T]
        )
    lower, upper = (
        value - (now.value - now.lower) * growth,
        value + (now.upper - now.value) * growth,
    )
    return Forecast(tuple(spec.targets), path.time.copy(), value, lower, upper)
