from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.json_schema import SkipJsonSchema

from adesn.core import StreamOptions
from adesn.service.base.schemas import (
    Name,
    Number,
    Overrides,
    Paging,
    RequestBody,
    Time,
    VersionNumber,
)
from adesn.service.forecasts.schemas import Band, Bands, Numbers, RecentError
from adesn.service.incidents.schemas import SeverityName
from adesn.service.web.replies import Problem

Start = Literal["trained", "cold"]
Seq = Annotated[
    Annotated[int, Field(strict=True, ge=1, le=2**53)] | None,
    Field(description="The row's number. A repeat gets its earlier answer; a clash or skip, 409."),
]
LabelName = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,63}$")]

MOST_SESSIONS_A_CALL = 10_000


class SessionRequest(Overrides):
    model_config = ConfigDict(json_schema_extra={"examples": [{"model": "cpu", "id": "web-1"}]})

    model: Name
    id: Name | None = Field(None, description="Made up if absent.")
    version: VersionNumber | None = Field(
        None, description="Pins the session to a version. By default it takes the current one."
    )
    start: Start = Field(
        "trained", description="`trained` carries on from the last training row; `cold` is empty."
    )
    export: dict[LabelName, Annotated[str, Field(max_length=256)]] | None = Field(
        None, max_length=32, description="Publish the session on /metrics, with these labels."
    )


class ResetRequest(RequestBody):
    start: Start | None = Field(None, description="As the session was created, by default.")


class SessionsQuery(Paging):
    model: Name | None = None
    order: Literal["id", "anomaly"] = Field("id", description="`anomaly` puts the worst first.")


class SessionSummary(BaseModel):
    id: str
    model: str
    version: int
    pinned: bool
    start: Start
    options: StreamOptions
    export: dict[str, str] | None
    seq: int = Field(description="The number of the last row; 0 before the first.")
    anomaly_score: float | None
    alert: bool
    created_at: datetime
    stepped_at: datetime | None = Field(description="When the last row arrived.")


class Session(SessionSummary):
    time: datetime | None = Field(description="The time of the last row, or of the training's.")
    ready: bool
    prediction: dict[str, Band] = Field(description="For the next row.")
    expected: dict[str, float | None] = Field(description="For the last row.")
    severity: SeverityName | None
    reason: str | None
    recent_error: dict[str, RecentError]


class StepRequest(RequestBody):
    model_config = ConfigDict(json_schema_extra={"examples": [{"values": {"cpu": 61.5}}]})

    values: dict[str, Number | None] = Field(fail_fast=True, description="Null means missing.")
    time: Time = None
    seq: Seq = None


class StepsRequest(RequestBody):
    model_config = ConfigDict(json_schema_extra={"examples": [{"values": {"cpu": [61.5, 60.2]}}]})

    values: dict[str, Numbers] = Field(fail_fast=True)
    time: Annotated[list[Time], Field(fail_fast=True)] | None = None
    seq: Seq = None


class AddressedStep(StepRequest):
    session: Name


class ManyStepsRequest(RequestBody):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"steps": [{"session": "web-1", "values": {"cpu": 59}}]}]}
    )

    # A malformed entry is kept as it came, so that it costs only its own result.
    steps: list[
        Annotated[AddressedStep | SkipJsonSchema[Any], Field(union_mode="left_to_right")]
    ] = Field(max_length=MOST_SESSIONS_A_CALL)


class JudgedBand(BaseModel):
    """Null for a row that was ignored, and for the first row of a cold session."""

    value: float | None
    lower: float | None
    upper: float | None


class JudgedBands(BaseModel):
    value: list[float | None]
    lower: list[float | None]
    upper: list[float | None]


class StepReply(BaseModel):
    seq: int
    time: datetime | None = Field(description="The time of the row, not of the prediction.")
    accepted: bool = Field(description="False if the row was ignored for its time.")
    ready: bool
    prediction: dict[str, Band] = Field(description="For the next row.")
    judged_against: dict[str, JudgedBand] = Field(description="The forecast of this row.")
    anomaly_score: float | None = Field(description="0 at the forecast, 1 at the band's edge.")
    expected: dict[str, float | None] = Field(description="What a healthy row would have been.")
    alert: bool
    severity: SeverityName | None = Field(description="`critical` is what should wake someone.")
    muted: bool = Field(description="Whether a mute covers the row.")
    reason: str | None = Field(description="Why it alerts, or why the row was not accepted.")


class StepsReply(BaseModel):
    seq: list[int]
    time: list[datetime | None]
    accepted: list[bool]
    ready: list[bool]
    prediction: dict[str, Bands]
    judged_against: dict[str, JudgedBands]
    anomaly_score: list[float | None]
    expected: dict[str, list[float | None]]
    alert: list[bool]
    severity: list[SeverityName | None]
    muted: list[bool]
    reason: list[str | None]


class AddressedReply(StepReply):
    session: str


class AddressedError(BaseModel):
    session: str | None
    error: Problem


class ManyStepsReply(BaseModel):
    results: list[AddressedReply | AddressedError]


class History(StepsReply):
    """Recent rows and their answers. A row's prediction is for the row after it."""

    values: dict[str, list[float | None]]
