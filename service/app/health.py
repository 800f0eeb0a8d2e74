from typing import Literal

import sqlalchemy as sa
from fastapi import Response
from fastapi.responses import PlainTextResponse, StreamingResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel

from adesn.service.app.publishing import scrape
from adesn.service.app.services import Services
from adesn.service.base.errors import Unavailable
from adesn.service.web.routing import Wired, feature_router

router = feature_router("health")


class Health(BaseModel):
    status: Literal["ok"] = "ok"


@router.get("/healthz")
async def health() -> Health:
    """The process is alive."""
    return Health()


@router.get("/readyz")
def readiness(services: Wired[Services]) -> Health:
    """The kernel is compiled and the database answers."""
    if not services.lifecycle.warm.is_set():
        raise Unavailable("The kernel is being compiled, which happens on the first start only.")
    with services.database.read() as connection:
        connection.execute(sa.select(1))
    return Health()


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(services: Wired[Services], forecasts: bool = True) -> Response:
    """The service's own metrics and, unless `forecasts` is false, those of each watched series."""
    return StreamingResponse(scrape(services, forecasts), media_type=CONTENT_TYPE_PLAIN_0_0_4)
