from typing import Annotated

from fastapi import Query, Response

from adesn.service.schemas import Page, Paging
from adesn.service.sessions.schemas import (
    History,
    Incident,
    ResetRequest,
    Session,
    SessionRequest,
    SessionsQuery,
    SessionSummary,
)
from adesn.service.web.replies import Json
from adesn.service.web.routing import NameInPath, Wired, feature_router

router = feature_router("sessions")


@router.post("/v1/sessions", status_code=201)
def create_session(body: SessionRequest, response: Response, services: Wired) -> Session:
    """Open a stream on a trained model. Band and alert options default to the model's."""
    session = services.sessions.create(body)
    response.headers["location"] = f"/v1/sessions/{session.id}"
    return session


@router.get("/v1/sessions")
def list_sessions(
    query: Annotated[SessionsQuery, Query()], services: Wired
) -> Page[SessionSummary]:
    return services.sessions.page(query)


@router.get("/v1/sessions/{session_id}")
def get_session(session_id: NameInPath, services: Wired) -> Session:
    """Where the session stands, with its recent error beside the last-value forecast's."""
    return services.sessions.get(session_id)


@router.delete("/v1/sessions/{session_id}", status_code=204)
def delete_session(session_id: NameInPath, services: Wired) -> None:
    services.sessions.delete(session_id)


@router.post("/v1/sessions/{session_id}/reset")
def reset_session(
    session_id: NameInPath, services: Wired, body: ResetRequest | None = None
) -> Session:
    """Start again from `seq` 0, forgetting the session's rows and incidents."""
    return services.sessions.reset(session_id, body.start if body else None)


@router.get("/v1/sessions/{session_id}/history", response_model=History)
def get_history(
    session_id: NameInPath, services: Wired, limit: Annotated[int, Query(ge=1, le=100_000)] = 500
) -> Response:
    """The latest rows and their answers, oldest first."""
    return Json(services.sessions.history(session_id, limit))


@router.get("/v1/sessions/{session_id}/incidents")
def list_incidents(
    session_id: NameInPath, paging: Annotated[Paging, Query()], services: Wired
) -> Page[Incident]:
    """Runs of rows that alerted, newest first."""
    return services.sessions.incidents(session_id, paging)
