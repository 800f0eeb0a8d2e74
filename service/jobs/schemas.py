from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from adesn.service.base.schemas import Name, Paging

State = Literal["queued", "running", "succeeded", "failed", "cancelled"]
UNFINISHED: tuple[State, ...] = ("queued", "running")


class Job(BaseModel):
    id: str
    kind: str
    state: State
    progress: float = Field(description="From 0 to 1.")
    model: str | None
    model_deleted: bool = Field(description="If so, any model that now has the name is another.")
    version: int | None = Field(description="The version that was trained, or is backtested.")
    error: str | None = Field(description="Why it failed.")
    result: dict[str, Any] | None = Field(description="A backtest's report.")
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @property
    def finished(self) -> bool:
        return self.state not in UNFINISHED


class JobsQuery(Paging):
    state: State | None = None
    model: Name | None = None
