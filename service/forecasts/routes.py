from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from fastapi import Query, Response

from adesn.core import Forecast, Stream
from adesn.service.clock import moment, moments
from adesn.service.errors import Invalid, listed
from adesn.service.forecasts.schemas import ForecastQuery, ForecastReply, ForecastRequest
from adesn.service.sessions.answers import by_target
from adesn.service.web.replies import Json
from adesn.service.web.routing import NameInPath, NumberInPath, Wired, feature_router

router = feature_router("forecasts")

Asked = Annotated[ForecastQuery, Query()]


@router.get("/v1/sessions/{session_id}/forecast", response_model=ForecastReply)
def get_forecast(session_id: NameInPath, query: Asked, services: Wired) -> Response:
    """Predictions for the next `horizon` rows. The session does not move."""
    live = services.sessions.state(session_id)
    return forecast_reply(live.stream, live.seq, query)


@router.post("/v1/sessions/{session_id}/forecast", response_model=ForecastReply)
def forecast_with_inputs(
    session_id: NameInPath, body: ForecastRequest, services: Wired
) -> Response:
    """The same, for a model with outside inputs, given their future values."""
    live = services.sessions.state(session_id)
    return forecast_reply(live.stream, live.seq, body, body.future)


@router.get("/v1/models/{name}/versions/{version}/forecast", response_model=ForecastReply)
def forecast_from_training(
    name: NameInPath, version: NumberInPath, query: Asked, services: Wired
) -> Response:
    """Predictions for the rows that follow the training data, with no session."""
    _, file = services.models.file(name, version)
    return forecast_reply(services.models.load(file).stream(), 0, query)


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
        crossing = {name: _crossing(forecast, name, query.threshold) for name in targets}
    prediction = by_target(targets, np.ascontiguousarray(bands))
    time = moments(forecast.time)
    return Json({"seq": seq, "time": time, "prediction": prediction, "crossing": crossing})


def _crossing(forecast: Forecast, target: str, threshold: float) -> dict[str, Any]:
    crossing = forecast.crossing(target, threshold).model_dump()
    for reached in filter(None, (crossing["forecast"], crossing["band"])):
        reached["time"] = moment(reached["time"])
    return crossing
