import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

from fastapi import Query, Request, Response

from adesn.core import Model
from adesn.service.base.errors import Conflict, TooLarge
from adesn.service.base.limits import Limits
from adesn.service.base.schemas import Page, Paging
from adesn.service.datasets.store import Datasets, require_columns
from adesn.service.forecasts.replies import forecast_reply
from adesn.service.forecasts.schemas import ForecastQuery, ForecastReply
from adesn.service.jobs.routes import accepted
from adesn.service.jobs.schemas import Job
from adesn.service.jobs.store import Jobs
from adesn.service.models.schemas import ModelInfo, ModelRequest, Promotion, TrainRequest, Version
from adesn.service.models.store import Models
from adesn.service.web.routing import NameInPath, NumberInPath, Wired, feature_router, file_body
from adesn.service.web.uploads import Uploads

router = feature_router("models")
forecasts = feature_router("forecasts")

BINARY = "application/octet-stream"


@router.post("/v1/models", status_code=201)
def create_model(body: ModelRequest, response: Response, models: Wired[Models]) -> ModelInfo:
    """Name a model and its settings. Only `name` and `targets` are needed."""
    response.headers["location"] = f"/v1/models/{body.name}"
    return models.create(body.name, body)


@router.get("/v1/models")
def list_models(paging: Annotated[Paging, Query()], models: Wired[Models]) -> Page[ModelInfo]:
    return models.page(paging)


@router.get("/v1/models/{name}")
def get_model(name: NameInPath, models: Wired[Models]) -> ModelInfo:
    return models.get(name)


@router.delete("/v1/models/{name}", status_code=204)
def delete_model(name: NameInPath, models: Wired[Models], force: bool = False) -> None:
    """Refused while it has sessions or unfinished jobs, unless `force` ends those too."""
    models.delete(name, force)


@router.post("/v1/models/{name}/train", status_code=202)
def train_model(
    name: NameInPath,
    body: TrainRequest,
    response: Response,
    datasets: Wired[Datasets],
    models: Wired[Models],
    jobs: Wired[Jobs],
    limits: Wired[Limits],
) -> Job:
    """Queue a job that trains the next version. Existing sessions keep the version they have."""
    model = models.get(name)
    columns = model.columns
    rows = 0
    for dataset in map(datasets.get, body.ids):
        require_columns(dataset, columns)
        rows += dataset.rows
    if rows > limits.rows or rows * len(columns) > limits.cells:
        raise TooLarge(
            f"Together the datasets have {rows:,} rows of {len(columns)} columns; "
            f"the limits are {limits.rows:,} rows and {limits.cells:,} cells."
        )
    with models.holding(model) as connection:
        return accepted(
            jobs.submit("train", {"datasets": body.ids}, name, None, connection), response
        )


@router.get("/v1/models/{name}/versions")
def list_versions(
    name: NameInPath, paging: Annotated[Paging, Query()], models: Wired[Models]
) -> Page[Version]:
    return models.versions(name, paging)


@router.get("/v1/models/{name}/versions/{version}")
def get_version(name: NameInPath, version: NumberInPath, models: Wired[Models]) -> Version:
    """The training report."""
    return models.version(name, version)


@router.delete("/v1/models/{name}/versions/{version}", status_code=204)
def delete_version(name: NameInPath, version: NumberInPath, models: Wired[Models]) -> None:
    """Refused while it has sessions, or is the current one of several."""
    models.delete_version(name, version)


@router.post("/v1/models/{name}/versions/{version}/promote")
def promote_version(
    name: NameInPath, version: NumberInPath, models: Wired[Models], force: bool = False
) -> Promotion:
    """Make a version current, and move every session that is not pinned to it, warm.

    Promoting an older version is a rollback. One with another step than theirs needs `force`.
    """
    moved = models.promote(name, version, force)
    return Promotion(model=name, version=version, sessions_moved=moved)


@router.get(
    "/v1/models/{name}/versions/{version}/file",
    response_class=Response,
    responses={200: {"content": {BINARY: {}}}},
)
def download_version(
    name: NameInPath,
    version: NumberInPath,
    models: Wired[Models],
    format: Literal["portable", "joblib"] = "portable",
) -> Response:
    """`portable` needs no unpickling, and is what another server imports."""
    _, file = models.file(name, version)
    if format == "joblib":
        content, suffix = models.content(file), "joblib"
    else:
        content, suffix = models.load(file).export(), "adesn"
    disposition = f'attachment; filename="{name}-{version}.{suffix}"'
    return Response(content, media_type=BINARY, headers={"content-disposition": disposition})


@router.post(
    "/v1/models/{name}/versions",
    status_code=201,
    openapi_extra=file_body("A version downloaded in the portable format.", BINARY),
)
async def import_version(
    name: NameInPath,
    request: Request,
    response: Response,
    models: Wired[Models],
    uploads: Wired[Uploads],
) -> Version:
    """Add a version that was trained elsewhere. The model is created if it does not exist."""
    async with uploads.received(request) as (path, _):
        version = await asyncio.to_thread(_import, name, path, models)
    response.headers["location"] = f"/v1/models/{name}/versions/{version.version}"
    return version


def _import(name: str, path: Path, models: Models) -> Version:
    model = Model.from_export(path.read_bytes())
    with suppress(Conflict):
        models.create(name, model.spec)
    with models.adding_version(name, model, datasets=[]) as (_, number):
        pass
    return models.version(name, number)


@forecasts.get("/v1/models/{name}/versions/{version}/forecast", response_model=ForecastReply)
def forecast_from_training(
    name: NameInPath,
    version: NumberInPath,
    query: Annotated[ForecastQuery, Query()],
    models: Wired[Models],
) -> Response:
    """Predictions for the rows that follow the training data, with no session."""
    _, file = models.file(name, version)
    return forecast_reply(models.load(file).stream(), 0, query)
