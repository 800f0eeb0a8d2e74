"""Request bodies, bounded both as sent and after decompression."""

import asyncio
import gzip
import io
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from starlette.types import Message, Receive

from adesn.service.base.errors import (
    Invalid,
    Malformed,
    ServiceError,
    TooLarge,
    Unavailable,
    Unsupported,
    explain,
)

Body = TypeVar("Body", bound=BaseModel)

# Parsed, a JSON value takes about 80 bytes however short its text.
# A name or string counts as three.
MOST_VALUES = 1_000_000
# Bodies of fewer than 100,000 bytes are too common to count, and too small to matter.
_SHORT_LENGTH_DIGITS = 5
SLOWEST_BYTES_A_SECOND = 4096


class BodyBudget:
    """Bounds the bytes of long bodies that all requests together hold in memory."""

    def __init__(self, most: int) -> None:
        self._left = most

    @staticmethod
    def concerns(headers: Mapping[bytes, bytes]) -> bool:
        length = headers.get(b"content-length", b"")
        return len(length) > _SHORT_LENGTH_DIGITS or b"transfer-encoding" in headers

    @contextmanager
    def charging(self, receive: Receive) -> Iterator[Receive]:
        spent = 0

        async def charged() -> Message:
            nonlocal spent
            message = await receive()
            size = len(message.get("body", b""))
            if size > self._left:
                raise Unavailable("The server is overloaded. Try again shortly.")
            spent += size
            self._left -= size
            return message

        try:
            yield charged
        finally:
            self._left += spent


def timed(receive: Receive, patience: float, error: type[ServiceError]) -> Receive:
    """`receive`, giving up on a body that falls `patience` seconds behind the slowest pace."""
    left: float | None = patience

    async def waiting() -> Message:
        nonlocal left
        began = time.monotonic()
        try:
            async with asyncio.timeout(left):
                message = await receive()
        except TimeoutError:
            raise error(f"The body stopped arriving for {patience:g} s. Send it again.") from None
        earned = len(message.get("body", b"")) / SLOWEST_BYTES_A_SECOND - (time.monotonic() - began)
        left = min(left + earned, patience) if left and message.get("more_body") else None
        return message

    return waiting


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
    if len(body) > MOST_VALUES and _count_values(body) > MOST_VALUES:
        raise TooLarge(f"The body has more than {MOST_VALUES:,} values. Send less at a time.")
    try:
        return schema.model_validate_json(body)
    except ValidationError as error:
        if error.error_count() > 10_000:
            raise Invalid(f"The body has {error.error_count()} unknown or bad fields.") from None
        raise explain(error.errors(include_input=False, include_url=False)) from None


def _count_values(body: bytes | str) -> int:
    text = body.encode() if isinstance(body, str) else body
    return len(text) - len(text.translate(None, b',[{"'))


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
