"""Request bodies, bounded both as sent and after decompression."""

import gzip
import io
import zlib
from collections.abc import Mapping
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from starlette.types import Message, Receive

from adesn.service.errors import Invalid, Malformed, TooLarge, Unsupported, explain

Body = TypeVar("Body", bound=BaseModel)


def bounded(receive: Receive, headers: Mapping[bytes, bytes], limit: int) -> Receive:
    """`receive`, refusing a body past the limit: at once if its length is declared."""
    if int(headers.get(b"content-length", 0)) > limit:
        raise _too_large(limit)
    size = 0

    async def counting() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > limit:
            raise _too_large(limit)
        return message

    return counting


async def read_raw(receive: Receive, headers: Mapping[bytes, bytes], limit: int) -> bytes:
    """The body as it was sent."""
    receive = bounded(receive, headers, limit)
    chunks = []
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise Malformed("The connection closed before the whole body arrived.")
        chunks.append(message.get("body", b""))
        if not message.get("more_body"):
            return b"".join(chunks)


async def read_body(receive: Receive, headers: Mapping[bytes, bytes], limit: int) -> bytes:
    """The body, decompressed if its Content-Encoding is gzip."""
    body = await read_raw(receive, headers, limit)
    encoding = headers.get(b"content-encoding", b"identity").lower()
    if encoding == b"identity":
        return body
    if encoding != b"gzip":
        raise Unsupported("Content-Encoding must be gzip or absent.")
    return _gunzip(body, limit)


def parse(schema: type[Body], body: bytes | str) -> Body:
    try:
        return schema.model_validate_json(body)
    except ValidationError as error:
        if error.error_count() > 10_000:
            raise Invalid(f"The body has {error.error_count()} unknown or bad fields.") from None
        raise explain(error.errors(include_input=False, include_url=False)) from None


def _gunzip(body: bytes, limit: int) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(body)) as file:
            expanded = file.read(limit + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise Malformed(f"The body is not valid gzip: {error}.") from None
    if len(expanded) > limit:
        raise TooLarge(f"The body expands past the limit of {limit:,} bytes. Send less at a time.")
    return expanded


def _too_large(limit: int) -> TooLarge:
    return TooLarge(f"The body is larger than the limit of {limit:,} bytes. Send less at a time.")
