from datetime import datetime
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from adesn.core import Report, Spec
from adesn.service.base.schemas import Name, RequestBody

MOST_DATASETS = 100


class ModelRequest(Spec):
    model_config = ConfigDict(json_schema_extra={"examples": [{"name": "cpu", "targets": ["cpu"]}]})

    name: Name


class ModelInfo(Spec):
    name: str
    version: int | None = Field(description="The version that new sessions get; null if untrained.")
    created_at: datetime

    @property
    def spec(self) -> Spec:
        return Spec.model_validate(self.model_dump(include=set(Spec.model_fields)))


class TrainRequest(RequestBody):
    """Name one dataset, or several series of the same system."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"dataset": "ds_0123456789abcdef"}]})

    dataset: Name | None = None
    datasets: list[Name] | None = Field(None, min_length=1, max_length=MOST_DATASETS)

    @model_validator(mode="after")
    def _one_of(self) -> Self:
        if (self.dataset is None) == (self.datasets is None):
            raise ValueError("Give either `dataset` or `datasets`")
        return self

    @property
    def ids(self) -> list[str]:
        return self.datasets or [str(self.dataset)]


class Source(BaseModel):
    """A dataset as it was when it trained a version. It may have been deleted since."""

    id: str
    name: str | None
    rows: int | None


class Version(Report):
    """A trained version, with its training report."""

    model: str
    version: int
    datasets: list[str] = Field(description="What it was trained on; empty if it was imported.")
    trained_on: list[Source]
    created_at: datetime


class Promotion(BaseModel):
    model: str
    version: int
    sessions_moved: int
