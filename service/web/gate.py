"""The outermost ASGI layer: request ids, keys, errors, logs, metrics, and the fast lane."""

import itertools
import re
import secrets
import time
import traceback
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial
from typing import Any, get_type_hints

import structlog
from fastapi import FastAPI
from fastapi.routing import APIRoute
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from adesn.service.base.errors import TimedOut, Unavailable
from adesn.service.base.instruments import Instruments
from adesn.service.base.schemas import NAME
from adesn.service.base.settings import Settings
from adesn.service.web.access import Access
from adesn.service.web.bodies import BodyBudget, parse, read_body, timed
from adesn.service.web.replies import as_service_error, problem_response

log = structlog.get_logger(__name__)

_SAFE_REQUEST_ID = re.compile(rb"[\w.:-]{1,64}")
# Called so often that a line for each success would cost more than the request and bury the rest.
_QUIET = re.compile(r"/(healthz|readyz|metrics|ping|write|api/.*|otlp/.*)")
# Their bodies go to disk as they arrive, so they may stall for this many times as long.
_UPLOAD_PATIENCE = 6
_UPLOADS = re.compile(r"/v1/(datasets|models/[^/]+/versions)")


class FastLane:
    """Calls a POST route's own function directly, without FastAPI's routing and injection.

    The function takes `body`, wired parts and names from its path, and returns a Response.
    """

    def __init__(self, route: APIRoute, parts: Mapping[type, object]) -> None:
        self.route = route
        self.match = re.compile(re.sub(r"\{(\w+)\}", rf"(?P<\1>{NAME})", route.path)).fullmatch
        kinds = get_type_hints(route.endpoint)
        wired = {name: parts[kind] for name, kind in kinds.items() if kind in parts}
        self._schema = kinds["body"]
        self._endpoint: Callable[..., Awaitable[Response]] = partial(route.endpoint, **wired)

    def __call__(self, body: bytes, names: Mapping[str, Any]) -> Awaitable[Any]:
        return self._endpoint(body=parse(self._schema, body), **names)


class Gate:
    def __init__(
        self,
        app: FastAPI,
        settings: Settings,
        instruments: Instruments,
        fast_routes: Iterable[APIRoute],
    ) -> None:
        self._app = app
        self._instruments = instruments
        self._body_bytes = settings.limits.body_bytes
        self._patience = settings.limits.stall_seconds
        # Replaced when the keys are reloaded.
        self.access = Access(settings)
        self._lanes = [FastLane(route, app.state.parts) for route in fast_routes]
        self._budget = BodyBudget(8 * self._body_bytes)
        self._id_prefix = secrets.token_hex(4).encode()
        self._counter = itertools.count(1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        headers = dict(scope["headers"])
        if not BodyBudget.concerns(headers):
            await self._serve(scope, headers, receive, send)
        elif _UPLOADS.fullmatch(scope["path"]):
            patience = _UPLOAD_PATIENCE * self._patience
            await self._serve(scope, headers, timed(receive, patience, TimedOut), send)
        else:
            # Senders of samples drop a body that gets a 408.
            error = Unavailable if _QUIET.fullmatch(scope["path"]) else TimedOut
            with self._budget.charging(timed(receive, self._patience, error)) as charged:
                await self._serve(scope, headers, charged, send)

    async def _serve(
        self, scope: Scope, headers: Mapping[bytes, bytes], receive: Receive, send: Send
    ) -> None:
        began = time.perf_counter()
        method, path = scope.get("method", "WEBSOCKET"), scope["path"]
        request_id = self._request_id(headers)
        status = 0

        def stamped(message: Message) -> Awaitable[None]:
            nonlocal status
            if "status" in message:
                status = message["status"]
                message["headers"] = [
                    *message["headers"],
                    (b"x-request-id", request_id),
                    (b"x-content-type-options", b"nosniff"),
                ]
            elif message["type"] == "websocket.accept":
                status = 101
            return send(message)

        detail = None
        fast = False
        try:
            self.access.check(method, path, headers, scope.get("http_version"))
            fast = method == "POST" and await self._fast(scope, headers, receive, stamped)
            if not fast:
                with structlog.contextvars.bound_contextvars(request_id=request_id.decode()):
                    await self._app(scope, receive, stamped)
        except Exception as error:
            with structlog.contextvars.bound_contextvars(request_id=request_id.decode()):
                problem = as_service_error(error)
            detail = problem.detail
            _release_frames(error)
            if not status:
                await problem_response(problem)(scope, receive, stamped)

        seconds = time.perf_counter() - began
        route = getattr(scope.get("route"), "path", None)
        self._instruments.observe(method, route, status, seconds)
        if status >= 400 or not (fast or _QUIET.fullmatch(path)):
            fields = {"method": method, "path": path, "status": status, "detail": detail}
            log.info("request", request_id=request_id.decode(), seconds=round(seconds, 4), **fields)

    async def _fast(
        self, scope: Scope, headers: Mapping[bytes, bytes], receive: Receive, send: Send
    ) -> bool:
        for lane in self._lanes:
            if found := lane.match(scope["path"]):
                scope["route"] = lane.route
                body = await read_body(receive, headers, self._body_bytes)
                response = await lane(body, found.groupdict())
                await response(scope, receive, send)
                return True
        return False

    def _request_id(self, headers: Mapping[bytes, bytes]) -> bytes:
        given = headers.get(b"x-request-id")
        if given and _SAFE_REQUEST_ID.fullmatch(given):
            return given
        return b"%s-%x" % (self._id_prefix, next(self._counter))


def _release_frames(error: BaseException | None) -> None:
    """An error's frames can hold a whole upload, in a cycle that is collected only much later."""
    while error is not None:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__
