"""A forecast of many steps as the JSON that clients read."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from fastapi import Response

from adesn.core import Forecast, Stream
from adesn.core.numeric.memory import Floats
from adesn.core.stream import time_to_threshold
from adesn.service.base.clock import moment, moments
from adesn.service.base.errors import Invalid, listed
from adesn.service.forecasts.schemas import ForecastQuery
from adesn.service.web.replies import Json


def forecast_reply(
    stream: Stream, seq: int, query: ForecastQuery, future: Mapping[str, Any] | None = None
) -> Response:
    targets = stream.model.spec.targets
    outside = [name for name in stream.model.spec.input_names if name not in targets]
    if outside and query.horizon > 1 and not future:
        raise Invalid(
            f"A horizon above 1 needs the coming values of {listed(outside)}. POST them to "
            'a session\'s /forecast, as {"horizon": H, "future": {input: [H - 1 values]}}.'
        )
    forecast = stream.forecast(query.horizon, future)
    bands = np.stack([forecast.value.T, forecast.lower.T, forecast.upper.T], axis=1)
    crossing = None
    if query.threshold is not None:
        crossing = {name: _crossing(stream, forecast, name, query.threshold) for name in targets}
    prediction = by_target(targets, np.ascontiguousarray(bands))
    time = moments(forecast.time)
    return Json({"seq": seq, "time": time, "prediction": prediction, "crossing": crossing})


def _crossing(stream: Stream, forecast: Forecast, target: str, threshold: float) -> dict[str, Any]:
    crossing = forecast.crossing(target, threshold).model_dump()
    for reached in filter(None, (crossing["forecast"], crossing["band"])):
        reached["time"] = moment(reached["time"])
    at = stream.model.spec.targets.index(target)
    return crossing | {"pace": time_left(stream, threshold, crossing["direction"], at)}


def time_left(
    stream: Stream, threshold: float, direction: Literal["up", "down"], target: int = 0
) -> dict[str, float | None] | None:
    """None where it is not known."""
    found = time_to_threshold([stream], threshold, direction, target)
    if np.isnan(found.seconds[0]):
        return None
    return {
        name: None if np.isinf(part[0]) else float(part[0])
        for name, part in found._asdict().items()
    }


def by_target(targets: Sequence[str], bands: Floats) -> dict[str, dict[str, Floats]]:
    """From an array [target, (value, lower, upper), row]."""
    return {
        name: {"value": value, "lower": lower, "upper": upper}
        for name, (value, lower, upper) in zip(targets, bands, strict=True)
    }
