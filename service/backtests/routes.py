from typing import Literal

from fastapi import Response
from pydantic import ConfigDict, Field

from adesn.service.datasets.store import require_columns
from adesn.service.jobs.routes import accepted
from adesn.service.jobs.schemas import Job
from adesn.service.schemas import Name, Overrides, VersionNumber
from adesn.service.web.routing import NameInPath, Wired, feature_router

router = feature_router("backtests")


class BacktestRequest(Overrides):
    model_config = ConfigDict(json_schema_extra={"examples": [{"dataset": "ds_0123456789abcdef"}]})

    dataset: Name
    version: VersionNumber | None = Field(None, description="The current one by default.")
    start: Literal["auto", "trained", "cold"] = Field(
        "auto", description="`auto` carries on from training if the dataset follows it."
    )


@router.post("/v1/models/{name}/backtest", status_code=202)
def backtest_model(
    name: NameInPath, body: BacktestRequest, response: Response, services: Wired
) -> Job:
    """Queue a job that replays a dataset as a session would see it.

    The job's `result` is the report. `result.dataset` holds each row's forecast, band and alert.
    """
    version, file = services.models.file(name, body.version)
    spec = services.models.load(file).spec
    require_columns(services.datasets.get(body.dataset), spec.columns)
    options = body.over(spec).model_dump()
    request = {"datasets": [body.dataset], "start": body.start, "options": options}
    return accepted(services.jobs.submit("backtest", request, name, version), response)
