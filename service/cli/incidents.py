"""`adesn incidents`, `adesn feedback` and `adesn mutes`."""

import re
import time
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated

import typer

from adesn.service.cli.client import Document, Exit, Failure, resource
from adesn.service.cli.display import say, show_json, show_table
from adesn.service.cli.options import DEFAULT_URL, AsJson, Url, connect

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_MUTE_FIELDS = ("id", "selector", "start", "end", "repeat", "until", "active", "comment")


class State(StrEnum):
    OPEN = "open"
    CLOSED = "closed"
    ALL = "all"


class Verdict(StrEnum):
    FALSE_ALARM = "false_alarm"
    REAL = "real"
    NEW_NORMAL = "new_normal"


def list_incidents(
    state: State = State.OPEN,
    severity: Annotated[str | None, typer.Option(help="warning or critical.")] = None,
    watch: str | None = None,
    session: str | None = None,
    selector: Annotated[str | None, typer.Option(help='Such as {job="api"}.')] = None,
    since: Annotated[str | None, typer.Option(help="Open within this long: 12h.")] = None,
    limit: int = 100,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """List incidents, worst first."""
    query = {
        "state": None if state is State.ALL else state.value,
        "severity": severity,
        "watch": watch,
        "session": session,
        "selector": selector,
        "start": None if since is None else time.time() - _seconds(since),
        "limit": limit,
    }
    given = {name: value for name, value in query.items() if value is not None}
    page = connect(url).call("GET", "/v1/incidents", params=given)
    if as_json:
        show_json(page["items"])
    elif page["items"]:
        headings = ("id", "state", "severity", "muted", "start", "source", "labels", "reason")
        show_table(headings, map(_incident, page["items"]))
    else:
        say("There are no such incidents.", stderr=True)
    if more := page["total"] - len(page["items"]):
        say(f"And {more:,} more; see --limit.", stderr=True)


def give_feedback(
    incident: str, verdict: Verdict, url: Url = DEFAULT_URL, as_json: AsJson = False
) -> None:
    """Tell an incident's series what it was."""
    path = f"{resource('incidents', incident)}/feedback"
    told = connect(url).call("POST", path, {"verdict": verdict.value})
    if as_json:
        show_json(told)
    else:
        say(f"Noted {told['id']} as {told['feedback']}.")


def list_mutes(url: Url = DEFAULT_URL, as_json: AsJson = False) -> None:
    """List mutes, newest first."""
    items = list(connect(url).every("/v1/mutes"))
    if as_json:
        show_json(items)
    elif items:
        show_table(_MUTE_FIELDS, ([item[field] for field in _MUTE_FIELDS] for item in items))
    else:
        say("There are no mutes.", stderr=True)


def add_mute(
    selector: str,
    length: Annotated[str | None, typer.Option("--for", help="From now: 90m, 2h or 1d.")] = None,
    start: Annotated[str | None, typer.Option(help="RFC 3339 or epoch seconds.")] = None,
    end: Annotated[str | None, typer.Option(help="Of the first window, if it repeats.")] = None,
    repeat: Annotated[str | None, typer.Option(help="daily, weekdays or weekly.")] = None,
    until: Annotated[str | None, typer.Option(help="When it stops repeating.")] = None,
    timezone: Annotated[str, typer.Option(help="Of repeats, and times with no offset.")] = "UTC",
    comment: str | None = None,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Mute the series that a selector matches, and print the mute's id."""
    if (length is None) == (end is None) or (length is not None and start is not None):
        raise Failure("Give either --for, or --end and optionally --start.", Exit.USAGE)
    body = {
        "selector": selector,
        "start": _time(start),
        "end": _time(end) if length is None else time.time() + _seconds(length),
        "repeat": repeat,
        "until": _time(until),
        "timezone": timezone,
        "comment": comment,
    }
    mute = connect(url).call("POST", "/v1/mutes", body)
    if as_json:
        show_json(mute)
    else:
        say(mute["id"])


def remove_mute(mute: str, url: Url = DEFAULT_URL) -> None:
    """Delete a mute. Its open incidents page again."""
    connect(url).call("DELETE", resource("mutes", mute))


def _incident(incident: Document) -> tuple[object, ...]:
    first = incident["first_time"]
    return (
        *(incident[field] for field in ("id", "state", "severity", "muted")),
        first and f"{datetime.fromisoformat(first).astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}",
        incident["watch"] or incident["session"],
        [f"{name}={value}" for name, value in incident["labels"].items()],
        incident["reason"],
    )


def _seconds(text: str) -> float:
    if not re.fullmatch(r"([0-9]{1,9}(\.[0-9]+)?[smhdw])+", text):
        raise Failure(f"Expected a length of time such as 90m or 1h30m, not {text!r}.", Exit.USAGE)
    return sum(float(size) * _SECONDS[unit] for size, unit in re.findall(r"([0-9.]+)(.)", text))


def _time(text: str | None) -> float | str | None:
    return float(text) if text and re.fullmatch(r"[0-9]{1,15}(\.[0-9]+)?", text) else text
