from datetime import datetime

from pydantic import BaseModel, Field

from adesn.service.base.schemas import MAX_INT, RequestBody

MOST_CELLS = 2_000_000


class Column(BaseModel):
    name: str
    unit: str | None = None
    missing: int = Field(description="Rows with no value.")
    min: float | None
    max: float | None


class Description(BaseModel):
    """What was understood of a file."""

    rows: int
    columns: list[Column] = Field(description="The columns of numbers.")
    time_column: str | None
    step_seconds: float | None
    wall_clock: bool = Field(
        description="The times had no offset. They show as UTC; a model reads them in its zone."
    )
    dropped: dict[str, str] = Field(description="Columns that were left out, and why.")
    notes: list[str]


class Dataset(Description):
    id: str
    name: str | None = None
    created_at: datetime


class Selection(RequestBody):
    column: list[str] = Field([], description="Repeat for each column wanted. All by default.")
    offset: int = Field(0, ge=0, le=MAX_INT)


class ValuesQuery(Selection):
    limit: int = Field(10_000, ge=1, le=MAX_INT, description=f"At most {MOST_CELLS:,} cells.")


class ChartQuery(Selection):
    limit: int = Field(MAX_INT, ge=1, le=MAX_INT, description="Rows to cover. All by default.")
    points: int = Field(2_000, ge=1, le=10_000)


class Values(BaseModel):
    time: list[datetime] | None
    values: dict[str, list[float | None]]
    total: int
    next_offset: int | None


class Chart(BaseModel):
    """Runs of rows, each reduced to its extremes so that no spike is lost."""

    row: list[int] = Field(description="The offset of each run's first row.")
    time: list[datetime] | None
    min: dict[str, list[float | None]]
    max: dict[str, list[float | None]]
