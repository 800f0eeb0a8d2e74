import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

from fastapi import Query, Request, Response

from adesn.core import Model
from adesn.service.datasets.store import require_columns
from adesn.service.datasets.upload import received
from adesn.service.errors import Conflict, TooLarge
from adesn.service.jobs.routes import accepted
from adesn.service.jobs.schemas import Job
from adesn.service.models.schemas import ModelInfo, ModelRequest, Promotion, TrainRequest, Version
from adesn.service.schemas import Page, Paging
from adesn.service.services import Services
from adesn.service.web.routing import NameInPath, NumberInPath, Wired, feature_router, file_body

router = feature_router("models")

BINARY = "application/octet-stream"


@router.post("/v1/models", status_code=201)
def create_model(body: ModelRequest, response: Response, services: Wired) -> ModelInfo:
    """Name a model and its settings. Only `name` and `targets` are needed."""
    response.headers["location"] = f"/v1/models/{body.name}"
    return services.models.create(body.name, body)


@router.get("/v1/models")
def list_models(paging: Annotated[Paging, Query()], services: Wired) -> Page[ModelInfo]:
    return services.models.page(paging)


@router.get("/v1/models/{name}")
def get_model(name: NameInPath, services: Wired) -> ModelInfo:
    return services.models.get(name)


@router.delete("/v1/models/{name}", status_code=204)
def delete_model(name: NameInPath, services: Wired, force: bool = False) -> None:
    """Refused while it has sessions or unfinished jobs, unless `force` ends those too."""
    services.models.delete(name, force)


@router.post("/v1/models/{name}/train", status_code=202)
def train_model(name: NameInPath, body: TrainRequest, response: Response, services: Wired) -> Job:
    """Queue a job that trains the next version. Existing sessions keep the version they have."""
    columns = services.models.get(name).columns
    rows = 0
    for dataset in map(services.datasets.get, body.ids):
        require_columns(dataset, columns)
        rows += dataset.rows
    limits = services.limits
    if rows > limits.rows or rows * len(columns) > limits.cells:
        raise TooLarge(
            f"Together the datasets have {rows:,} rows of {len(columns)} columns; "
            f"the limits are {limits.rows:,} rows and {limits.cells:,} cells."
        )
    return accepted(services.jobs.submit("train", {"datasets": body.ids}, model=name), response)


@router.get("/v1/models/{name}/versions")
def list_versions(
    name: NameInPath, paging: Annotated[Paging, Query()], services: Wired
) -> Page[Version]:
    return services.models.versions(name, paging)


@router.get("/v1/models/{name}/versions/{version}")
def get_version(name: NameInPath, version: NumberInPath, services: Wired) -> Version:
    """The training report."""
    return services.models.version(name, version)


@router.delete("/v1/models/{name}/versions/{version}", status_code=204)
def delete_version(name: NameInPath, version: NumberInPath, services: Wired) -> None:
    """Refused while it has sessions. If it was current, the newest one left takes its place."""
    services.models.delete_version(name, version)


@router.post("/v1/models/{name}/versions/{version}/promote")
def promote_version(name: NameInPath, version: NumberInPath, services: Wired) -> Promotion:
    """Make a version current, and move every session that is not pinned to it, warm.

    Promoting an older version is a rollback.
    """
    _, file = services.models.file(name, version)
    model = services.models.load(file)
    services.models.make_current(name, version)
    moved = services.sessions.move_all(name, version, model)
    return Promotion(model=name, version=version, sessions_moved=moved)


@router.get(
    "/v1/models/{name}/versions/{version}/file",
    response_class=Response,
    responses={200: {"content": {BINARY: {}}}},
)
def download_version(
    name: NameInPath,
    version: NumberInPath,
    services: Wired,
    format: Literal["portable", "joblib"] = "portable",
) -> Response:
    """`portable` needs no unpickling, and is what another server imports."""
    _, file = services.models.file(name, version)
    if format == "joblib":
        content, suffix = services.models.content(file), "joblib"
    else:
        content, suffix = services.models.load(file).export(), "adesn"
    disposition = f'attachment; filename="{name}-{version}.{suffix}"'
    return Response(content, media_type=BINARY, headers={"content-disposition": disposition})


@router.post(
    "/v1/models/{name}/versions",
    status_code=201,
    openapi_extra=file_body("A version downloaded in the portable format.", BINARY),
)
async def import_version(
    name: NameInPath, request: Request, response: Response, services: Wired
) -> Version:
    """Add a version that was trained elsewhere. The model is created if it does not exist."""
    async with received(request, services.limits.upload_bytes) as (path, _), services.reading_slots:
        version = await asyncio.to_thread(_import, name, path, services)
    response.headers["location"] = f"/v1/models/{name}/versions/{version.version}"
    return version


def _import(name: str, path: Path, services: Services) -> Version:
    model = Model.from_export(path.read_bytes())
    with suppress(Conflict):
        services.models.create(name, model.spec)
    with services.models.adding_version(name, model, datasets=[]) as (_, number):
        pass
    return services.models.version(name, number)
