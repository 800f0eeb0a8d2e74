from typing import Annotated

from fastapi import Query, Response

from adesn.service.base.schemas import Page, Paging
from adesn.service.forecasts.replies import forecast_reply
from adesn.service.forecasts.schemas import ForecastQuery, ForecastReply, ForecastRequest
from adesn.service.incidents.schemas import Incident
from adesn.service.incidents.store import Incidents
from adesn.service.sessions.schemas import (
    History,
    ResetRequest,
    Session,
    SessionRequest,
    SessionsQuery,
    SessionSummary,
)
from adesn.service.sessions.store import Sessions
from adesn.service.web.replies import Json
from adesn.service.web.routing import NameInPath, Wired, feature_router

router = feature_router("sessions")
forecasts = feature_router("forecasts")


@router.post("/v1/sessions", status_code=201)
def create_session(body: SessionRequest, response: Response, sessions: Wired[Sessions]) -> Session:
    """Open a stream on a trained model. Band and alert options default to the model's."""
    session = sessions.create(body)
    response.headers["location"] = f"/v1/sessions/{session.id}"
    return session


@router.get("/v1/sessions")
def list_sessions(
    query: Annotated[SessionsQuery, Query()], sessions: Wired[Sessions]
) -> Page[SessionSummary]:
    return sessions.page(query)


@router.get("/v1/sessions/{session_id}")
def get_session(session_id: NameInPath, sessions: Wired[Sessions]) -> Session:
    """Where the session stands, with its recent error beside the last-value forecast's."""
    return sessions.get(session_id)


@router.delete("/v1/sessions/{session_id}", status_code=204)
def delete_session(session_id: NameInPath, sessions: Wired[Sessions]) -> None:
    sessions.delete(session_id)


@router.post("/v1/sessions/{session_id}/reset")
def reset_session(
    session_id: NameInPath, sessions: Wired[Sessions], body: ResetRequest | None = None
) -> Session:
    """Start again from `seq` 0, forgetting the session's rows and incidents."""
    return sessions.reset(session_id, body.start if body else None)


@router.get("/v1/sessions/{session_id}/history", response_model=History)
def get_history(
    session_id: NameInPath,
    sessions: Wired[Sessions],
    limit: Annotated[int, Query(ge=1, le=100_000)] = 500,
) -> Response:
    """The latest rows and their answers, oldest first."""
    return Json(sessions.history(session_id, limit))


@router.get("/v1/sessions/{session_id}/incidents")
def list_incidents(
    session_id: NameInPath,
    paging: Annotated[Paging, Query()],
    sessions: Wired[Sessions],
    incidents: Wired[Incidents],
) -> Page[Incident]:
    """Runs of rows that alerted, newest first."""
    return incidents.page_of(paging, session=sessions.key(session_id))


@forecasts.get("/v1/sessions/{session_id}/forecast", response_model=ForecastReply)
def get_forecast(
    session_id: NameInPath, query: Annotated[ForecastQuery, Query()], sessions: Wired[Sessions]
) -> Response:
    """Predictions for the next `horizon` rows. The session does not move."""
    live = sessions.state(session_id)
    return forecast_reply(live.stream, live.seq, query)


@forecasts.post("/v1/sessions/{session_id}/forecast", response_model=ForecastReply)
def forecast_with_inputs(
    session_id: NameInPath, body: ForecastRequest, sessions: Wired[Sessions]
) -> Response:
    """The same, for a model with outside inputs, given their future values."""
    live = sessions.state(session_id)
    return forecast_reply(live.stream, live.seq, body, body.future)
