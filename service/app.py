"""The ASGI application."""

import asyncio
import gc
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from typing import Any

import structlog
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from adesn.core import warm_up
from adesn.service.backtests import routes as backtests
from adesn.service.console import routes as console
from adesn.service.datasets import routes as datasets
from adesn.service.errors import Unavailable, explain, quoted
from adesn.service.forecasts import routes as forecasts
from adesn.service.health import routes as health
from adesn.service.jobs import routes as jobs
from adesn.service.models import routes as models
from adesn.service.monitoring import background, write_routes
from adesn.service.monitoring import routes as watches
from adesn.service.services import Services
from adesn.service.sessions import routes as sessions
from adesn.service.sessions import step_routes
from adesn.service.web.gate import Gate
from adesn.service.web.openapi import describe_gate
from adesn.service.web.replies import framework_error

log = structlog.get_logger(__name__)

DESCRIPTION = """Upload a time series, train a model on it, open a session and stream rows.
Row t goes in, and the prediction for row t+1 comes out."""


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema is None:
            describe_gate(super().openapi())
        return super().openapi()

    def build_middleware_stack(self) -> ASGIApp:
        # Leaves out the outermost layer, which would answer errors before the gate can.
        stack: Any = super().build_middleware_stack()
        inner: ASGIApp = stack.app
        return inner


def create_app(services: Services) -> ASGIApp:
    api = _Api(
        title="ADESN",
        description=DESCRIPTION,
        version=version("adesn"),
        lifespan=_lifespan,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        # FastAPI would export to OTEL_* endpoints, and one of those may be this very server.
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
        exception_handlers={RequestValidationError: _reraise, HTTPException: _reraise},
    )
    services.monitor.watches.configure()
    api.state.services = services
    features = (datasets, models, backtests, jobs, sessions, step_routes, forecasts)
    for feature in (*features, watches, write_routes, health, console):
        api.include_router(feature.router)
    return Gate(api, services, step_routes.fast_routes())


async def _reraise(request: Request, error: RequestValidationError | HTTPException) -> Response:
    """Hand the framework's errors to the gate as the service's own."""
    if isinstance(error, RequestValidationError):
        raise explain(error.errors())
    detail = {
        404: f"Nothing is at {quoted(request.url.path)}. /docs lists the routes.",
        405: f"{quoted(request.url.path)} does not take {request.method}.",
    }.get(error.status_code, error.detail)
    raise framework_error(error.status_code, detail, error.headers)


@asynccontextmanager
async def _lifespan(api: FastAPI) -> AsyncIterator[None]:
    services: Services = api.state.services
    chores = [
        asyncio.create_task(chore)
        for chore in (
            _warm_up(services),
            every(1, lambda: asyncio.to_thread(services.database.checkpoint)),
            every(min(10, services.limits.idle_seconds), services.stepper.drop_idle),
            *(every(background.TICK_SECONDS, chore) for chore in background.chores(services)),
        )
    ]
    yield
    for chore in chores:
        chore.cancel()
    await services.stepper.close()
    await services.monitor.close()
    services.database.engine.dispose()


async def _warm_up(services: Services) -> None:
    await asyncio.to_thread(warm_up)
    # The libraries' objects last as long as the process, so the collector need not scan them.
    gc.freeze()
    services.warm.set()
    log.info("ready")
    await asyncio.to_thread(background.warm_up)


async def every(seconds: float, chore: Callable[[], Awaitable[object]]) -> None:
    """Repeat a chore for ever, whatever happens to one round of it."""
    while True:
        await asyncio.sleep(seconds)
        try:
            with suppress(Unavailable):
                await chore()
        except Exception:
            log.exception("a background chore failed")
