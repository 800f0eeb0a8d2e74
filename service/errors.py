"""Errors that reach a client, each with its HTTP status. Nothing here knows the web framework."""

from http import HTTPStatus
from typing import Any, ClassVar


class ServiceError(Exception):
    """`detail` names the cause and what to do; `extra` becomes members of the problem document."""

    status: ClassVar[int] = 500
    headers: ClassVar[dict[str, str]] = {}

    def __init__(self, detail: str, **extra: Any) -> None:
        super().__init__(detail)
        self.detail = detail
        self.extra = extra

    def problem(self) -> dict[str, Any]:
        """The error as an RFC 9457 document."""
        title = HTTPStatus(self.status).phrase
        document = {"type": "about:blank", "title": title, "status": self.status}
        return {**document, "detail": self.detail, **self.extra}


class Malformed(ServiceError):
    status = 400


class Unauthenticated(ServiceError):
    status = 401
    headers: ClassVar[dict[str, str]] = {"www-authenticate": "Bearer"}


class Forbidden(ServiceError):
    status = 403


class NotFound(ServiceError):
    status = 404


class Conflict(ServiceError):
    status = 409


class TooLarge(ServiceError):
    status = 413


class Unsupported(ServiceError):
    status = 415


class Invalid(ServiceError):
    status = 422


class Damaged(Conflict):
    """One stored thing is unreadable. Not a 5xx: retrying cannot help, and senders retry 5xx."""


class Unavailable(ServiceError):
    """The request changed nothing, or may safely be repeated with its `seq`."""

    status = 503
    headers: ClassVar[dict[str, str]] = {"retry-after": "1"}
