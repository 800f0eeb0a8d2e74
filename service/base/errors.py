"""Errors that reach a client, each with its HTTP status. Nothing here knows the web framework."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from types import MappingProxyType
from typing import Any

MOST_ERRORS_SHOWN = 10


class StartupError(Exception):
    """The process cannot start; the message tells the operator why."""


class ServiceError(Exception):
    """`detail` names the cause and what to do; `extra` becomes members of the problem document."""

    status: int = 500
    headers: Mapping[str, str] = MappingProxyType({})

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
    headers: Mapping[str, str] = MappingProxyType({"www-authenticate": "Bearer"})


class Forbidden(ServiceError):
    status = 403


class NotFound(ServiceError):
    status = 404


class TimedOut(ServiceError):
    status = 408
    headers: Mapping[str, str] = MappingProxyType({"connection": "close"})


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
    headers: Mapping[str, str] = MappingProxyType({"retry-after": "1"})


def quoted(text: object) -> str:
    """A user's text, short enough to stand in a message."""
    text = str(text)
    return repr(text if len(text) <= 80 else text[:77] + "...")


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 20} more" if len(names) > 20 else ""
    return ", ".join(map(quoted, names[:20])) + more


def explain(errors: Sequence[Mapping[str, Any]]) -> ServiceError:
    """Turn pydantic's findings into one error that names each field, and repeats no input."""
    if errors[0]["type"] == "json_invalid":
        return Malformed(f"The body is not valid JSON: {errors[0]['ctx']['error']}.")
    found = [
        {"field": _field(error["loc"]), "message": _message(error)}
        for error in errors[:MOST_ERRORS_SHOWN]
    ]
    detail = "; ".join(": ".join(filter(None, entry.values())) for entry in found)
    return Invalid(detail.rstrip(".") + ".", errors=found)


def _field(location: Sequence[str | int]) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{part[:80]}" for part in location)
    return "".join(parts).removeprefix(".").removeprefix("body.")


def _message(error: Mapping[str, Any]) -> str:
    if error["type"] == "extra_forbidden":
        return "Unknown field; check its spelling or leave it out"
    return str(error["msg"]).removeprefix("Value error, ")
