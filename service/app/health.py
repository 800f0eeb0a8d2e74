from contextlib import suppress
from itertools import chain
from typing import Literal

import sqlalchemy as sa
from fastapi import Response
from fastapi.responses import PlainTextResponse, StreamingResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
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
    services.instruments.database_up.set(0)
    with suppress(Unavailable):
        _count_records(services)
        services.instruments.database_up.set(1)
    pieces = chain([generate_latest(services.instruments.registry)], scrape(services, forecasts))
    return StreamingResponse(pieces, media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _count_records(services: Services) -> None:
    services.instruments.sessions.set(services.sessions.count())
    services.instruments.workers.set(len(services.jobs.live_workers()))
    for state, count in services.jobs.count_by_state().items():
        services.instruments.jobs.labels(state).set(count)
