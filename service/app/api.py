"""The ASGI application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from adesn.service.app import health as health
from adesn.service.app.chores import chores
from adesn.service.app.services import Services
from adesn.service.backtests import routes as backtests
from adesn.service.base.errors import explain, quoted
from adesn.service.console import routes as console
from adesn.service.datasets import routes as datasets
from adesn.service.incidents import routes as incidents
from adesn.service.jobs import routes as jobs
from adesn.service.models import routes as models
from adesn.service.sessions import routes as sessions
from adesn.service.sessions import step_routes
from adesn.service.watches import routes as watches
from adesn.service.watches import write_routes
from adesn.service.web.gate import Gate
from adesn.service.web.openapi import describe_gate
from adesn.service.web.replies import framework_error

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


def create_app(services: Services) -> Gate:
    api = _Api(
        title="ADESN",
        description=DESCRIPTION,
        version=version("adesn"),
        lifespan=_lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        # FastAPI would export to OTEL_* endpoints, and one of those may be this very server.
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
        exception_handlers={RequestValidationError: _reraise, HTTPException: _reraise},
    )
    services.monitor.watches.configure(services.settings.watches)
    api.state.parts = services.by_class()
    for router in (
        *(feature.router for feature in (datasets, models, backtests, jobs, sessions, step_routes)),
        *(feature.forecasts for feature in (sessions, models)),
        *(feature.router for feature in (watches, write_routes, incidents, health, console)),
    ):
        api.include_router(router)
    return Gate(api, services.settings, services.instruments, step_routes.fast_routes())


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
    services: Services = api.state.parts[Services]
    tasks = [asyncio.create_task(chore) for chore in chores(services)]
    yield
    for task in tasks:
        task.cancel()
    await services.stepper.close()
    await services.monitor.close()
    services.database.engine.dispose()
