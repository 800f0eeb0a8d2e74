from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from adesn.core import Spec
from adesn.service.base.schemas import Name, Paging, RequestBody, Time
from adesn.service.incidents.windows import Repeat
from adesn.service.metrics.selectors import Selector

State = Literal["open", "closed"]
SeverityName = Literal["warning", "critical"]
Verdict = Literal["false_alarm", "real", "new_normal"]


def _check_selector(text: str) -> str:
    if objection := Selector(text).objection:
        raise ValueError(objection)
    return text


SelectorText = Annotated[str, Field(max_length=4096), AfterValidator(_check_selector)]
QueryTime = Annotated[str | None, Field(max_length=64)]


class Moment(BaseModel):
    time: datetime | None
    target: str | None
    value: float | None
    expected: float | None


class Peers(BaseModel):
    siblings: int = Field(description="The watch's other series of the same kind.")
    alike: int = Field(description="Those of them that went the same way at about the same time.")


class Incident(BaseModel):
    id: str
    state: State
    severity: SeverityName = Field(description="The highest that it has reached.")
    muted: bool
    group: str
    watch: str | None
    series: str | None
    session: str | None
    labels: dict[str, str]
    target: str = Field(description="A session's target, or a series' metric.")
    first_time: datetime | None
    last_time: datetime | None
    reason: str | None = Field(description="Of the latest row while it is open, then of its peak.")
    value: float | None = Field(description="The latest row's.")
    expected: float | None
    start: Moment
    peak: Moment = Field(description="The row that was furthest from what was expected.")
    peak_score: float
    peers: Peers | None = Field(description="Null where there are no siblings.")
    feedback: Verdict | None
    ongoing: bool = Field(description="Whether it is open.")
    first_seq: int | None = Field(description="A session's row numbers.")
    last_seq: int | None


class IncidentRows(BaseModel):
    """The rows before, in and after an incident, oldest first. A long one has gaps."""

    time: list[datetime | None]
    value: list[float | None]
    expected: list[float | None]
    alert: list[bool]


class IncidentsQuery(Paging):
    state: State | None = None
    severity: SeverityName | None = None
    muted: bool | None = None
    watch: Name | None = None
    session: Name | None = None
    group: Name | None = None
    label: list[Annotated[str, Field(max_length=4096, pattern="^[^=]+=")]] = Field(
        [], max_length=16, description="`name=value`. It may be repeated."
    )
    selector: SelectorText | None = Field(None, description='Such as `{service=~"api.*"}`.')
    start: QueryTime = Field(None, description="Only those that were open at this time or later.")
    end: QueryTime = Field(None, description="Only those that had begun by this time.")
    order: Literal["worst", "earliest", "latest"] = Field(
        "worst", description="`worst` is open, then critical, then the highest score."
    )


class Group(BaseModel):
    """Incidents that began together."""

    id: str
    state: State
    severity: SeverityName
    size: int
    open: int
    labels: dict[str, str] = Field(description="Those that all of its incidents share.")
    first_time: datetime | None
    first: Incident = Field(description="The one that moved first.")


class GroupsQuery(Paging):
    state: State | None = None


class Feedback(RequestBody):
    model_config = ConfigDict(json_schema_extra={"examples": [{"verdict": "real"}]})

    verdict: Verdict


_EXAMPLE: dict[str, Any] = {
    "selector": '{instance="db-1"}',
    "start": 1767225600,
    "end": "2026-01-01T02:00:00Z",
}


class MuteRequest(RequestBody):
    model_config = ConfigDict(json_schema_extra={"examples": [_EXAMPLE]})

    selector: SelectorText = Field(description="It also sees `watch`, `session` and `model`.")
    start: Time = Field(None, description="RFC 3339 or epoch seconds. Now, by default.")
    end: Time = Field(description="Of the first window, if it repeats.")
    repeat: Repeat | None = None
    until: Time = Field(None, description="When it stops repeating. Never, by default.")
    timezone: Annotated[str, AfterValidator(Spec.check_zone), Field(max_length=64)] = Field(
        "UTC", description="Of its repeats, and of times with no offset."
    )
    comment: str | None = Field(None, max_length=1024, pattern="^[^\\x00]*$")


class Mute(BaseModel):
    id: str
    selector: str
    start: datetime
    end: datetime
    repeat: Repeat | None
    until: datetime | None
    timezone: str
    comment: str | None
    active: bool = Field(description="Whether it covers this moment.")
    created_at: datetime
