from datetime import datetime

from pydantic import BaseModel


class Incident(BaseModel):
    first_seq: int
    last_seq: int
    first_time: datetime | None
    last_time: datetime | None
    ongoing: bool
    peak_score: float
    reason: str | None


class SeriesIncident(BaseModel):
    first_time: datetime
    last_time: datetime
    ongoing: bool
    peak_score: float
    reason: str | None
