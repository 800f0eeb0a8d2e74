from collections.abc import Iterable
from copy import copy
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, create_model, model_validator
from pydantic_core import PydanticUndefined

from adesn.core import StreamOptions
from adesn.service.base.schemas import Paging
from adesn.service.forecasts.schemas import Band, RecentError, TimeLeft
from adesn.service.incidents.schemas import SeverityName
from adesn.service.watches.spec import WatchSpec

State = Literal["collecting", "training", "live", "silent", "ended"]


class Counts(BaseModel):
    total: int
    collecting: int
    training: int
    live: int
    silent: int
    ended: int = Field(description="Replaced, or silent for over a day.")
    alerting: int = Field(description="Among the live.")


class Watch(BaseModel):
    name: str
    spec: WatchSpec
    configured: bool = Field(description="Whether it comes from the config file.")
    created_at: datetime
    series: Counts
    status: str = Field(description="Where it stands, in a sentence.")
    problems: dict[str, str] = Field(description="What is going wrong, by activity.")
    samples: int = Field(description="Accepted by this server since it started.")
    discarded: dict[str, int] = Field(description="By reason, over the same time.")


class SeriesQuery(Paging):
    order: Literal["anomaly", "labels"] = Field(
        "anomaly", description="`anomaly` puts alerts first, then the highest scores."
    )
    state: State | None = None
    search: str | None = Field(None, max_length=256, description="Text that a label must hold.")


class Trial(BaseModel):
    """The latest challenger beside the model then serving, on rows that neither had trained on."""

    time: datetime
    challenger_mae: float
    incumbent_mae: float
    replaced: bool


class WatchedSeries(BaseModel):
    id: str
    metric: str | None = Field(description="Null for the result of most queries.")
    labels: dict[str, str]
    kind: Literal["gauge", "counter"] = Field(description="A counter's rows are rates a second.")
    state: State
    waiting_for: str | None = Field(description="Null once live.")
    rows: int = Field(description="Gathered so far, backfill included.")
    progress: float = Field(description="Towards the first training, from 0 to 1.")
    last_sample_age_seconds: float
    time: datetime | None = Field(description="Of the latest row.")
    y: float | None
    expected: float | None = Field(description="What it would have been if healthy.")
    yhat: float | None = Field(description="The forecast that it was judged against.")
    lower: float | None
    upper: float | None
    anomaly_score: float | None
    alert: bool
    severity: SeverityName | None
    muted: bool
    incident: str | None = Field(description="The id of its open incident.")
    reason: str | None
    time_to_threshold: TimeLeft | None = Field(description="Where the watch has a `threshold`.")
    prediction: Band | None = Field(description="For the next row.")
    recent_error: RecentError | None
    version: int = Field(description="How many models have served it.")
    trained_at: datetime | None
    trial: Trial | None


class SeriesHistory(BaseModel):
    """Oldest first. Each forecast stands beside the row that it was made for."""

    time: list[datetime]
    y: list[float]
    expected: list[float | None]
    yhat: list[float | None]
    lower: list[float | None]
    upper: list[float | None]
    anomaly_score: list[float | None]
    alert: list[bool]
    severity: list[SeverityName | None]
    muted: list[bool]


def _some_of(name: str, fields: Iterable[str], example: dict[str, Any]) -> Any:
    """A body that may name any of these fields of a watch, and says nothing of the others."""
    optional: dict[str, Any] = {}
    for each in fields:
        field = copy(WatchSpec.model_fields[each])
        field.default, field.default_factory = PydanticUndefined, lambda: None
        optional[each] = (field.annotation, field)
    config = ConfigDict(
        extra="forbid", allow_inf_nan=False, json_schema_extra={"examples": [example]}
    )
    return create_model(name, __config__=config, **optional)


if TYPE_CHECKING:
    WatchPatch: TypeAlias = BaseModel
    PreviewRequest: TypeAlias = BaseModel
else:
    WatchPatch = _some_of("WatchPatch", WatchSpec.model_fields, {"sensitivity": 0.8})
    PreviewRequest = _some_of(
        "PreviewRequest", [*StreamOptions.model_fields, "preset"], {"min_deviation": "20%"}
    )


class WatchReplacement(WatchSpec):
    """A watch. Some fields that it leaves out keep their stored values."""

    @model_validator(mode="after")
    def _check_watch(self) -> Self:
        return self  # Its fields are checked against each other once those have been added.


class PreviewQuery(Paging):
    limit: int = Field(
        200, ge=1, le=1000, description="Series to replay, in order of their labels."
    )


class Previewed(BaseModel):
    series: str
    metric: str | None
    labels: dict[str, str]
    severity: SeverityName
    first_time: datetime
    last_time: datetime
    reason: str | None
    value: float | None = Field(description="At its peak, like `expected`.")
    expected: float | None
    peak_score: float


class Preview(BaseModel):
    series: int = Field(description="How many were replayed.")
    next_offset: int | None = Field(description="For the series after those.")
    incidents: list[Previewed] = Field(description="With the other options.")
    added: list[Previewed] = Field(description="Those of them that today's options do not give.")
    removed: list[Previewed] = Field(description="Those that only today's options give.")
