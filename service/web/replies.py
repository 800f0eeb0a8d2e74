"""Replies built straight from arrays, and problem documents."""

import errno
from collections.abc import Mapping
from typing import Any

import orjson
import structlog
from pydantic import BaseModel, ConfigDict, Field
from starlette.responses import Response

from adesn.core import AdesnError
from adesn.service.base.errors import Invalid, ServiceError, Unavailable

log = structlog.get_logger(__name__)

PROBLEM_TYPE = "application/problem+json"
_OPTIONS = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NAIVE_UTC | orjson.OPT_UTC_Z


class FieldProblem(BaseModel):
    field: str
    message: str


class Problem(BaseModel):
    """An RFC 9457 problem document."""

    model_config = ConfigDict(extra="allow")

    type: str
    title: str
    status: int
    detail: str = Field(description="The cause, and what to do about it.")
    errors: list[FieldProblem] = Field([], description="The fields at fault.")


def encode(content: Any) -> bytes:
    """JSON. Takes contiguous arrays, and writes NaN as null."""
    return orjson.dumps(content, option=_OPTIONS)


class Json(Response):
    """For large or frequent replies, which skip their response model's second validation."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return encode(content)


def as_service_error(error: Exception) -> ServiceError:
    if isinstance(error, ServiceError):
        return error
    if isinstance(error, AdesnError):
        return Invalid(str(error))
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return Unavailable("The server's disk is full. Try again once there is space.")
    log.error("unexpected error", exc_info=error)
    return ServiceError("An internal error, which the server's log has under this request's id.")


def problem_response(error: ServiceError) -> Response:
    return Json(error.problem(), error.status, error.headers, media_type=PROBLEM_TYPE)


def framework_error(status: int, detail: str, headers: Mapping[str, str] | None) -> ServiceError:
    error = ServiceError(detail)
    error.status, error.headers = status, headers or {}
    return error
