import asyncio
from contextlib import suppress
from typing import Annotated

from fastapi import Path, Query, Response

from adesn.core import Stream
from adesn.service.base.errors import Conflict, Damaged, Invalid
from adesn.service.base.schemas import Page, Paging
from adesn.service.forecasts.replies import forecast_reply
from adesn.service.forecasts.schemas import ForecastQuery, ForecastReply
from adesn.service.incidents.schemas import Incident
from adesn.service.incidents.store import Incidents
from adesn.service.storage.database import Database, Sql
from adesn.service.watches import views
from adesn.service.watches.monitor import Monitor
from adesn.service.watches.preview import Replay
from adesn.service.watches.rows.records import Records
from adesn.service.watches.schemas import (
    Preview,
    PreviewQuery,
    PreviewRequest,
    SeriesHistory,
    SeriesQuery,
    Watch,
    WatchedSeries,
    WatchPatch,
    WatchReplacement,
)
from adesn.service.watches.spec import WatchSpec
from adesn.service.watches.state import history, journal
from adesn.service.watches.state.fleet import CHUNK, Fleet
from adesn.service.watches.store import missing
from adesn.service.web.replies import Json
from adesn.service.web.routing import NameInPath, Wired, feature_router

router = feature_router("watches")

SeriesId = Annotated[str, Path(max_length=64, description="From the list of the watch's series.")]


@router.post("/v1/watches", status_code=201)
def create_watch(body: WatchSpec, response: Response, monitor: Wired[Monitor]) -> Watch:
    """Forecast every series that matches. Each gathers history, trains and goes live by itself."""
    monitor.watches.create(body)
    response.headers["location"] = f"/v1/watches/{body.name}"
    return get_watch(body.name, monitor)


@router.get("/v1/watches")
def list_watches(paging: Annotated[Paging, Query()], monitor: Wired[Monitor]) -> Page[Watch]:
    return views.page(_describe(monitor), paging)


@router.get("/v1/watches/{name}")
def get_watch(name: NameInPath, monitor: Wired[Monitor]) -> Watch:
    for watch in _describe(monitor, name):
        return watch
    raise missing(name)


@router.put("/v1/watches/{name}")
def put_watch(
    name: NameInPath, body: WatchReplacement, monitor: Wired[Monitor], erase: bool = False
) -> Watch:
    """Make or change a watch. A change that would erase its history and models needs `erase`."""
    if body.name != name:
        raise Invalid("name: it must be the name in the path. A watch cannot be renamed.")
    monitor.watches.replace(body, erase)
    return _edited(name, monitor)


@router.patch("/v1/watches/{name}")
def patch_watch(
    name: NameInPath, body: WatchPatch, monitor: Wired[Monitor], erase: bool = False
) -> Watch:
    """Change only the fields that are named. `erase` is as for PUT."""
    fields = body.model_dump(exclude_unset=True)
    if fields.get("name", name) != name:
        raise Invalid("name: it must be the name in the path. A watch cannot be renamed.")
    monitor.watches.patch(name, fields, erase)
    return _edited(name, monitor)


@router.post("/v1/watches/{name}/preview")
async def preview_watch(
    name: NameInPath,
    body: PreviewRequest,
    query: Annotated[PreviewQuery, Query()],
    monitor: Wired[Monitor],
    database: Wired[Database],
) -> Preview:
    """The incidents that other alert options would have given over the kept history."""
    fields = body.model_dump(exclude_unset=True)
    replay = await monitor.look(
        name, lambda fleet: Replay(fleet, fleet.spec.changed(fields), query)
    )
    return await asyncio.to_thread(replay.run, database)


@router.delete("/v1/watches/{name}", status_code=204)
def delete_watch(name: NameInPath, monitor: Wired[Monitor]) -> None:
    """Forget a watch's series, history and models. One from the config file then starts afresh."""
    monitor.watches.delete(name)


@router.get("/v1/watches/{name}/series")
async def list_series(
    name: NameInPath, query: Annotated[SeriesQuery, Query()], monitor: Wired[Monitor]
) -> Page[WatchedSeries]:
    """Where each series stands, and what it is waiting for."""
    return await monitor.look(
        name, lambda fleet: views.page_series(fleet, query, monitor.mutes.rules())
    )


@router.get("/v1/watches/{name}/series/{series_id}")
async def get_series(
    name: NameInPath, series_id: SeriesId, monitor: Wired[Monitor]
) -> WatchedSeries:
    return await monitor.look(
        name,
        lambda fleet: views.describe_series(
            fleet, views.find(fleet, series_id), monitor.mutes.rules()
        ),
    )


@router.delete("/v1/watches/{name}/series/{series_id}", status_code=204)
async def delete_series(name: NameInPath, series_id: SeriesId, monitor: Wired[Monitor]) -> None:
    """Forget one series, such as a retired host's. Another sample would start it afresh."""
    await monitor.look(
        name, lambda fleet: monitor.tending.delete_series(fleet, views.find(fleet, series_id))
    )


@router.get("/v1/watches/{name}/series/{series_id}/history", response_model=SeriesHistory)
async def get_series_history(
    name: NameInPath,
    series_id: SeriesId,
    monitor: Wired[Monitor],
    database: Wired[Database],
    limit: Annotated[int, Query(ge=1, le=100_000, description="Steps to go back.")] = 500,
) -> Response:
    rows, step = await _past(monitor, database, name, series_id, limit)
    return Json(views.chart(rows, step))


@router.get("/v1/watches/{name}/series/{series_id}/incidents")
async def list_series_incidents(
    name: NameInPath,
    series_id: SeriesId,
    paging: Annotated[Paging, Query()],
    monitor: Wired[Monitor],
    incidents: Wired[Incidents],
) -> Page[Incident]:
    """Newest first."""

    def locate(fleet: Fleet) -> dict[str, int]:
        slot = views.find(fleet, series_id)
        return {
            "watch": fleet.key,
            "chunk": slot // CHUNK,
            "serial": int(fleet.series["serial"][slot]),
        }

    return await asyncio.to_thread(incidents.page_of, paging, **await monitor.look(name, locate))


@router.get("/v1/watches/{name}/series/{series_id}/forecast", response_model=ForecastReply)
async def forecast_series(
    name: NameInPath,
    series_id: SeriesId,
    query: Annotated[ForecastQuery, Query()],
    monitor: Wired[Monitor],
    database: Wired[Database],
) -> Response:
    """As for a session. The target is named `y`, and `seq` counts the series' rows."""

    def copy(fleet: Fleet) -> tuple[Stream, int]:
        slot = views.find(fleet, series_id)
        if fleet.streams[slot] is None:
            raise Conflict("The series has no model yet. Its `waiting_for` says why.")
        with database.read() as connection:
            stream = journal.forecaster(Sql.within(connection), fleet, slot)
        return stream, int(fleet.series["rows"][slot])

    stream, rows = await monitor.look(name, copy)
    return await asyncio.to_thread(forecast_reply, stream, rows, query)


def _edited(name: str, monitor: Monitor) -> Watch:
    with suppress(Damaged):
        monitor.call(lambda: monitor.tending.apply_edits(monitor.fleets.named(name))).result()
    return get_watch(name, monitor)


def _describe(monitor: Monitor, name: str | None = None) -> list[Watch]:
    records = [each for each in monitor.watches.records() if name in (None, each["name"])]

    def describe() -> list[Watch]:
        fleets, tallies = monitor.fleets, monitor.ingestion.tallies
        return [
            views.describe_watch(
                fleets.by_key[key], record, tallies[key], monitor.problems_of(record)
            )
            for record in records
            if (key := record["key"]) in fleets.by_key
        ]

    return monitor.call(describe).result()


async def _past(
    monitor: Monitor, database: Database, name: str, series_id: str, steps: int
) -> tuple[Records, float]:
    """A series' latest rows, and its step."""

    def locate(fleet: Fleet) -> tuple[Fleet, int, Records, bytes]:
        slot = views.find(fleet, series_id)
        unsaved = bytes(fleet.chunks[slot // CHUNK].unsaved_rows)
        return fleet, slot // CHUNK, fleet.series[slot].copy(), unsaved

    fleet, chunk, one, unsaved = await monitor.look(name, locate)
    serial, back = int(one["serial"]), min(steps, fleet.spec.history)

    def read() -> Records:
        wanted, lost = {serial: history.latest(one, back)}, history.Lost()
        with database.read() as connection:
            rows = history.read(Sql.within(connection), fleet.key, chunk, wanted, lost, unsaved)
        if lost:
            monitor.watches.report_lost(fleet.key, fleet.spec, lost)
        return rows[serial]

    return await asyncio.to_thread(read), fleet.spec.step_seconds
