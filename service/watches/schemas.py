from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from adesn.service.base.schemas import Paging
from adesn.service.forecasts.schemas import Band, RecentError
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
    yhat: float | None = Field(description="The forecast that was made for the latest row.")
    lower: float | None
    upper: float | None
    anomaly_score: float | None
    alert: bool
    reason: str | None
    prediction: Band | None = Field(description="For the next row.")
    recent_error: RecentError | None
    version: int = Field(description="How many models have served it.")
    trained_at: datetime | None
    trial: Trial | None


class SeriesHistory(BaseModel):
    """Oldest first. Each forecast stands beside the row that it was made for."""

    time: list[datetime]
    y: list[float]
    yhat: list[float | None]
    lower: list[float | None]
    upper: list[float | None]
    anomaly_score: list[float | None]
    alert: list[bool]
