"""From a request's body to a stored dataset."""

import asyncio
import shutil
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect, Request

from adesn.core import Series
from adesn.service.clock import leaps_ahead, moment
from adesn.service.datasets.reading import ReadOptions, Table, read_table
from adesn.service.datasets.schemas import Dataset
from adesn.service.datasets.store import Datasets, describe_columns
from adesn.service.errors import Invalid, Malformed
from adesn.service.limits import Limits
from adesn.service.storage.tables import new_id
from adesn.service.web.bodies import bounded

# Times with no offset may be in any zone, and no zone is a day ahead of UTC.
ZONE_SLACK_SECONDS = 86_400


@asynccontextmanager
async def received(request: Request, limit: int) -> AsyncIterator[tuple[Path, str | None]]:
    """The uploaded file on disk, and its name if it came in a form."""
    request = Request(request.scope, bounded(request.receive, dict(request.headers.raw), limit))
    with tempfile.TemporaryDirectory(prefix="adesn-upload-") as folder:
        path, name = Path(folder, "upload"), None
        try:
            with path.open("wb") as file:  # noqa: ASYNC230 - chunks go to the page cache.
                if request.headers.get("content-type", "").lower().startswith("multipart/"):
                    async with request.form(max_files=1, max_fields=10) as form:
                        part = _only_file(form.multi_items())
                        name = part.filename
                        await asyncio.to_thread(shutil.copyfileobj, part.file, file)
                else:
                    async for chunk in request.stream():
                        file.write(chunk)
        except ClientDisconnect:
            raise Malformed("The connection closed before the whole file arrived.") from None
        yield path, name


def ingest(
    path: Path, name: str | None, options: ReadOptions, datasets: Datasets, limits: Limits
) -> Dataset:
    table = read_table(path, options, limits)
    _refuse_leap(table, time.time() + limits.clock_skew_seconds + ZONE_SLACK_SECONDS)
    dataset = Dataset(
        id=new_id("ds"),
        name=name and name[:200],
        created_at=datetime.now(UTC),
        rows=len(next(iter(table.values.values()))),
        columns=describe_columns(table.values, table.units),
        time_column=table.time_column,
        step_seconds=table.step_seconds,
        wall_clock=table.wall_clock,
        dropped=table.dropped,
        notes=table.notes,
    )
    datasets.add(dataset, Series(table.values, table.time, table.wall_clock))
    return dataset


def _only_file(parts: list[tuple[str, UploadFile | str]]) -> UploadFile:
    if len(parts) != 1 or isinstance(parts[0][1], str):
        raise Invalid(
            "The form must hold one file and nothing else, as with `curl -F file=@data.csv`. "
            "Options go in the query string."
        )
    return parts[0][1]


def _refuse_leap(table: Table, latest: float) -> None:
    """Sessions carry on from the last training row, so a stray future one would block them."""
    if table.time is None:
        return
    first = int(np.searchsorted(table.time, latest, "right"))
    if 0 < first < len(table.time):
        before, after = table.time[first - 1 : first + 1]
        if leaps_ahead(after, before, table.step_seconds, latest):
            raise Invalid(
                f"The time jumps from {moment(before)} to {moment(after)}, far ahead of the "
                "server's clock. Correct or remove the rows from that time on."
            )
