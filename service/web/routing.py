"""What a feature's routes are declared with."""

from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import pydantic_core
from fastapi import APIRouter, Depends, Path, Request, Response
from fastapi.requests import HTTPConnection
from fastapi.routing import APIRoute

from adesn.service.base.errors import Malformed
from adesn.service.base.schemas import MAX_INT, NAME_PATTERN
from adesn.service.web.bodies import read_body

# Bodies that carry settings rather than rows.
SETTINGS_BODY_BYTES = 2**20


Part = TypeVar("Part")

if TYPE_CHECKING:
    Wired = Annotated[Part, "given by the app"]
else:

    class Wired:
        """A route's argument `models: Wired[Models]` is the app's one part of that class."""

        def __class_getitem__(cls, kind):
            async def part(connection: HTTPConnection):
                return connection.app.state.parts[kind]

            return Annotated[kind, Depends(part)]


NameInPath = Annotated[str, Path(pattern=NAME_PATTERN)]
NumberInPath = Annotated[int, Path(ge=1, le=MAX_INT, examples=[1])]


class _ParsedRequest(Request):
    """A request whose body is read already, and is JSON whatever its Content-Type says.

    `curl -d` calls everything a form. The gate, not the type, keeps foreign pages out.
    """

    def __init__(self, request: Request, body: bytes) -> None:
        headers = [pair for pair in request.scope["headers"] if pair[0] != b"content-type"]
        request.scope["headers"] = [*headers, (b"content-type", b"application/json")]
        super().__init__(request.scope, request.receive)
        self._body = body
        try:
            self._json = pydantic_core.from_json(body) if body else None
        except ValueError as error:
            raise Malformed(f"The body is not valid JSON: {error}.") from None


class _JsonRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_json(request: Request) -> Response:
            body = await read_body(request.receive, dict(request.headers.raw), SETTINGS_BODY_BYTES)
            return await handle(_ParsedRequest(request, body))

        return handle if self.body_field is None else handle_json


def feature_router(tag: str) -> APIRouter:
    return APIRouter(tags=[tag], route_class=_JsonRoute)


def file_body(description: str, *media_types: str) -> dict[str, Any]:
    """The OpenAPI entry of a body that its route reads by itself."""
    content = {kind: {"schema": {"type": "string", "format": "binary"}} for kind in media_types}
    return {"requestBody": {"required": True, "description": description, "content": content}}
