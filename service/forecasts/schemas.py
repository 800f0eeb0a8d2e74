from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from adesn.core import MAX_HORIZON
from adesn.service.base.schemas import Number, RequestBody

Numbers = Annotated[list[Number | None], Field(fail_fast=True)]


class Band(BaseModel):
    value: float
    lower: float
    upper: float


class Bands(BaseModel):
    value: list[float]
    lower: list[float]
    upper: list[float]


class RecentError(BaseModel):
    mae: float | None
    last_value_mae: float | None


class ForecastQuery(RequestBody):
    horizon: int = Field(1, ge=1, le=MAX_HORIZON, examples=[12])
    threshold: float | None = Field(
        None, allow_inf_nan=False, description="Asks when each target first crosses this."
    )


class ForecastRequest(ForecastQuery):
    model_config = ConfigDict(json_schema_extra={"examples": [{"horizon": 12, "threshold": 90}]})

    future: dict[str, Numbers] | None = Field(
        None,
        fail_fast=True,
        description="For each input that is not a target, its values from the next row on.",
    )


class Reached(BaseModel):
    step: int = Field(description="The next row is step 1.")
    time: datetime | None


class TimeLeft(BaseModel):
    """Seconds until a threshold at the present pace, and a band around that. Null means never."""

    seconds: float | None
    earliest: float | None
    latest: float | None


class Crossing(BaseModel):
    """When the forecast, and the nearer edge of its band, first reach the threshold."""

    direction: Literal["up", "down"]
    forecast: Reached | None
    band: Reached | None
    pace: TimeLeft | None = Field(description="Unlike the forecast, this follows a fault.")


class ForecastReply(BaseModel):
    seq: int = Field(description="The last row that the forecast has seen.")
    time: list[datetime | None]
    prediction: dict[str, Bands]
    crossing: dict[str, Crossing] | None
