from typing import Annotated

from fastapi import Query, Response

from adesn.service.base.schemas import Page, Paging
from adesn.service.incidents.mutes import Mutes
from adesn.service.incidents.schemas import (
    Feedback,
    Group,
    GroupsQuery,
    Incident,
    IncidentRows,
    IncidentsQuery,
    Mute,
    MuteRequest,
)
from adesn.service.incidents.store import Incidents
from adesn.service.web.replies import Json
from adesn.service.web.routing import NameInPath, Wired, feature_router

router = feature_router("incidents")


@router.get("/v1/incidents")
def list_all_incidents(
    query: Annotated[IncidentsQuery, Query()], incidents: Wired[Incidents]
) -> Page[Incident]:
    """Of every watch and session. `state=open` is what is wrong now."""
    return incidents.page(query)


@router.get("/v1/incidents/{incident_id}")
def get_incident(incident_id: NameInPath, incidents: Wired[Incidents]) -> Incident:
    return incidents.get(incident_id)


@router.get("/v1/incidents/{incident_id}/rows", response_model=IncidentRows)
def get_incident_rows(incident_id: NameInPath, incidents: Wired[Incidents]) -> Response:
    """For a chart. They outlast the history of the incident's series."""
    return Json(incidents.chart(incident_id))


@router.post("/v1/incidents/{incident_id}/feedback")
def give_feedback(incident_id: NameInPath, body: Feedback, incidents: Wired[Incidents]) -> Incident:
    """Tell the incident's series what it was."""
    return incidents.give_feedback(incident_id, body.verdict)


@router.get("/v1/incident-groups")
def list_groups(query: Annotated[GroupsQuery, Query()], incidents: Wired[Incidents]) -> Page[Group]:
    """With `state=open`, the worst first. Otherwise the newest first."""
    return incidents.groups(query)


@router.get("/v1/incident-groups/{group_id}")
def get_group(group_id: NameInPath, incidents: Wired[Incidents]) -> Group:
    return incidents.group(group_id)


@router.post("/v1/mutes", status_code=201)
def create_mute(
    body: MuteRequest, response: Response, mutes: Wired[Mutes], incidents: Wired[Incidents]
) -> Mute:
    """Its incidents are recorded and page no one, and its rows teach the expectation nothing."""
    incidents.watches.record()
    rule = mutes.create(body)
    incidents.watches.relearn(rule)
    response.headers["location"] = f"/v1/mutes/{rule.id}"
    return mutes.get(rule.id)


@router.get("/v1/mutes")
def list_mutes(paging: Annotated[Paging, Query()], mutes: Wired[Mutes]) -> Page[Mute]:
    """Newest first."""
    return mutes.page(paging)


@router.get("/v1/mutes/{mute_id}")
def get_mute(mute_id: NameInPath, mutes: Wired[Mutes]) -> Mute:
    return mutes.get(mute_id)


@router.delete("/v1/mutes/{mute_id}", status_code=204)
def delete_mute(mute_id: NameInPath, mutes: Wired[Mutes]) -> None:
    mutes.delete(mute_id)
