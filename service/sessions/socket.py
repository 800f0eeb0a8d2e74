"""Steps over a WebSocket: a reply for each message, in order, with no need to wait for it."""

import asyncio
from contextlib import suppress

from starlette.websockets import WebSocket, WebSocketDisconnect

from adesn.service.base.errors import ServiceError
from adesn.service.base.lifecycle import Lifecycle
from adesn.service.sessions.group import Answer
from adesn.service.sessions.schemas import StepRequest
from adesn.service.sessions.stepping import Stepper
from adesn.service.sessions.store import Sessions
from adesn.service.web.access import KEY_SUBPROTOCOL
from adesn.service.web.bodies import parse
from adesn.service.web.replies import as_service_error, encode

# With this many replies unsent, reading stops until the client catches up.
IN_FLIGHT = 256

Pending = asyncio.Queue[asyncio.Future[Answer] | ServiceError | None]


async def converse(
    websocket: WebSocket,
    session_id: str,
    sessions: Sessions,
    stepper: Stepper,
    lifecycle: Lifecycle,
) -> None:
    await lifecycle.warm.wait()
    await asyncio.to_thread(sessions.state, session_id)  # Refuses an unknown session.
    offered = KEY_SUBPROTOCOL in websocket.scope["subprotocols"]
    await websocket.accept(KEY_SUBPROTOCOL if offered else None)
    pending: Pending = asyncio.Queue(IN_FLIGHT)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(_reply(websocket, pending))
        while (message := await websocket.receive())["type"] == "websocket.receive":
            try:
                request = parse(StepRequest, message.get("text") or message.get("bytes") or "")
                await pending.put(stepper.step(session_id, request))
            except ServiceError as error:
                await pending.put(error)
        await pending.put(None)


async def _reply(websocket: WebSocket, pending: Pending) -> None:
    while (outcome := await pending.get()) is not None:
        try:
            reply = outcome.problem() if isinstance(outcome, ServiceError) else await outcome
        except Exception as error:
            reply = as_service_error(error).problem()
        # After the client has gone, the rows that it sent are still seen through.
        with suppress(WebSocketDisconnect, RuntimeError):
            await websocket.send_text(encode(reply).decode())
