import asyncio
from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from adesn.service.base.limits import Limits
from adesn.service.base.schemas import Page, Paging
from adesn.service.datasets import views
from adesn.service.datasets.parquet import GROUP_ROWS
from adesn.service.datasets.reading import ReadOptions
from adesn.service.datasets.schemas import (
    MOST_CELLS,
    Chart,
    ChartQuery,
    Dataset,
    Selection,
    Values,
    ValuesQuery,
)
from adesn.service.datasets.store import Datasets
from adesn.service.datasets.upload import ingest
from adesn.service.jobs.store import Jobs
from adesn.service.web.replies import Json
from adesn.service.web.routing import NameInPath, Wired, feature_router, file_body
from adesn.service.web.uploads import Uploads

router = feature_router("datasets")


class UploadOptions(ReadOptions):
    name: str | None = Field(None, max_length=200, description="A label to list it by.")


def _upload_body() -> dict[str, object]:
    entry = file_body("The file. Its content tells its format.", "application/octet-stream")
    load = [round(50 + 20 * abs(row % 24 - 12) / 12 + row * 7 % 5, 1) for row in range(240)]
    times = [1_767_225_600 + 3600 * row for row in range(len(load))]
    form = {"type": "object", "properties": {"file": {"type": "string", "format": "binary"}}}
    entry["requestBody"]["content"] |= {
        "multipart/form-data": {"schema": form},
        "application/json": {
            "schema": {"type": "object"},
            "example": {"time": times, "values": {"cpu": load}},
        },
    }
    return entry


@router.post("/v1/datasets", status_code=201, openapi_extra=_upload_body())
async def upload_dataset(
    request: Request,
    response: Response,
    options: Annotated[UploadOptions, Query()],
    datasets: Wired[Datasets],
    uploads: Wired[Uploads],
    limits: Wired[Limits],
) -> Dataset:
    """Upload a time series. The reply says what was understood and what was dropped."""
    async with uploads.received(request) as (path, name):
        name = options.name or name
        dataset = await asyncio.to_thread(ingest, path, name, options, datasets, limits)
    response.headers["location"] = f"/v1/datasets/{dataset.id}"
    return dataset


@router.get("/v1/datasets")
def list_datasets(paging: Annotated[Paging, Query()], datasets: Wired[Datasets]) -> Page[Dataset]:
    """Uploaded datasets, newest first."""
    return datasets.uploads(paging)


@router.get("/v1/datasets/{dataset_id}")
def get_dataset(dataset_id: NameInPath, datasets: Wired[Datasets]) -> Dataset:
    return datasets.get(dataset_id)


@router.delete("/v1/datasets/{dataset_id}", status_code=204)
def delete_dataset(dataset_id: NameInPath, datasets: Wired[Datasets], jobs: Wired[Jobs]) -> None:
    """Refused while an unfinished job needs it. Models trained on it are not affected."""
    jobs.refuse_if_reading(dataset_id)
    datasets.delete(dataset_id)


@router.get("/v1/datasets/{dataset_id}/values", response_model=Values)
def get_values(
    dataset_id: NameInPath, query: Annotated[ValuesQuery, Query()], datasets: Wired[Datasets]
) -> Response:
    """The rows as they were understood, oldest first, with null where a value is missing."""
    dataset = datasets.get(dataset_id)
    names = _chosen(dataset, query)
    limit = min(query.limit, MOST_CELLS // len(names))
    series = datasets.series(dataset, names, query.offset, limit)
    end = query.offset + limit
    paging = {"total": dataset.rows, "next_offset": end if end < dataset.rows else None}
    return Json(views.as_values(series) | paging)


@router.get("/v1/datasets/{dataset_id}/chart", response_model=Chart)
def get_chart(
    dataset_id: NameInPath, query: Annotated[ChartQuery, Query()], datasets: Wired[Datasets]
) -> Response:
    """The outline of any number of rows, in at most `points` points."""
    dataset = datasets.get(dataset_id)
    names = _chosen(dataset, query)
    series = datasets.series(dataset, names, query.offset, query.limit)
    return Json(views.as_chart(series, query.offset, min(query.points, MOST_CELLS // len(names))))


@router.get(
    "/v1/datasets/{dataset_id}/csv",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/csv": {}}}},
)
def download_csv(dataset_id: NameInPath, datasets: Wired[Datasets]) -> Response:
    """All rows as clean CSV. A name that a spreadsheet would run gets a leading apostrophe."""
    dataset = datasets.get(dataset_id)
    names = [column.name for column in dataset.columns]
    datasets.series(dataset, names, 0, 1)  # A missing file fails before the reply begins.
    rows = min(GROUP_ROWS, MOST_CELLS // len(names))
    parts = (datasets.series(dataset, names, at, rows) for at in range(0, dataset.rows, rows))
    header = names if dataset.time_column is None else [dataset.time_column, *names]
    return StreamingResponse(
        views.as_csv(header, parts),
        media_type="text/csv",
        headers={"content-disposition": f'attachment; filename="{dataset.id}.csv"'},
    )


def _chosen(dataset: Dataset, selection: Selection) -> list[str]:
    return selection.column or [column.name for column in dataset.columns]
