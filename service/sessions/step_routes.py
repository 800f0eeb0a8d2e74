"""The routes that take rows. The gate calls the POST ones directly."""

import json
from typing import Any

from fastapi import Response, WebSocket
from fastapi.routing import APIRoute

from adesn.service.base.errors import ServiceError
from adesn.service.base.lifecycle import Lifecycle
from adesn.service.sessions.group import Answer
from adesn.service.sessions.schemas import (
    AddressedStep,
    ManyStepsReply,
    ManyStepsRequest,
    StepReply,
    StepRequest,
    StepsReply,
    StepsRequest,
)
from adesn.service.sessions.socket import converse
from adesn.service.sessions.stepping import Stepper
from adesn.service.sessions.store import Sessions
from adesn.service.web.bodies import parse
from adesn.service.web.replies import Json
from adesn.service.web.routing import NameInPath, Wired, feature_router

router = feature_router("steps")


@router.post("/v1/sessions/{session_id}/step", response_model=StepReply)
async def step(session_id: NameInPath, body: StepRequest, stepper: Wired[Stepper]) -> Response:
    """Send row t, and get the prediction for row t+1 once the row is stored."""
    await stepper.prepare((session_id,))
    return Json(await stepper.step(session_id, body))


@router.post("/v1/sessions/{session_id}/steps", response_model=StepsReply)
async def steps(session_id: NameInPath, body: StepsRequest, stepper: Wired[Stepper]) -> Response:
    """Send many rows of one session. `seq` is the first row's. One bad row refuses them all."""
    await stepper.prepare((session_id,))
    return Json(await stepper.steps(session_id, body))


@router.post("/v1/steps", response_model=ManyStepsReply)
async def step_each(body: ManyStepsRequest, stepper: Wired[Stepper]) -> Response:
    """Send a row each to many sessions, and get a result or an error for each, in order."""
    sound = [each for each in body.steps if isinstance(each, AddressedStep)]
    await stepper.prepare(each.session for each in sound)
    outcomes = iter(await stepper.step_each(sound))
    results: list[Answer] = []
    for each in body.steps:
        if isinstance(each, AddressedStep):
            outcome = next(outcomes)
            result: Answer = outcome if isinstance(outcome, dict) else {"error": outcome.problem()}
            result["session"] = each.session
        else:
            result = _malformed(each)
        results.append(result)
    return Json({"results": results})


@router.websocket("/v1/sessions/{session_id}/stream")
async def stream(
    websocket: WebSocket,
    session_id: NameInPath,
    sessions: Wired[Sessions],
    stepper: Wired[Stepper],
    lifecycle: Wired[Lifecycle],
) -> None:
    await converse(websocket, session_id, sessions, stepper, lifecycle)


def fast_routes() -> list[APIRoute]:
    return [route for route in router.routes if isinstance(route, APIRoute)]


def _malformed(entry: Any) -> Answer:
    session = entry.get("session") if isinstance(entry, dict) else None
    try:
        parse(AddressedStep, json.dumps(entry))
    except ServiceError as error:
        return {"session": session if isinstance(session, str) else None, "error": error.problem()}
    raise AssertionError("An entry that failed validation passed it the second time.")
