from typing import Literal

from fastapi import Response
from pydantic import ConfigDict, Field

from adesn.service.base.schemas import Name, Overrides, VersionNumber
from adesn.service.datasets.store import Datasets, require_columns
from adesn.service.jobs.routes import accepted
from adesn.service.jobs.schemas import Job
from adesn.service.jobs.store import Jobs
from adesn.service.models.store import Models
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
    name: NameInPath,
    body: BacktestRequest,
    response: Response,
    datasets: Wired[Datasets],
    models: Wired[Models],
    jobs: Wired[Jobs],
) -> Job:
    """Queue a job that replays a dataset as a session would see it.

    The job's `result` is the report. `result.dataset` holds each row's forecast, band and alert.
    """
    model = models.get(name)
    version, file = models.file(name, body.version)
    spec = models.load(file).spec
    require_columns(datasets.get(body.dataset), spec.columns)
    options = body.over(spec).model_dump()
    request = {"datasets": [body.dataset], "start": body.start, "options": options}
    with models.holding(model) as connection:
        return accepted(jobs.submit("backtest", request, name, version, connection), response)
