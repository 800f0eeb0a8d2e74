"""Files that come as a request's body or in its form. They go to disk as they arrive."""

import asyncio
import shutil
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect, Request

from adesn.service.base.errors import Invalid, Malformed
from adesn.service.base.limits import Limits
from adesn.service.storage.files import STRAY_SECONDS
from adesn.service.web.bodies import bounded

_PREFIX = "adesn-upload-"


class Uploads:
    def __init__(self, limits: Limits) -> None:
        self._limit = limits.upload_bytes
        # Reading a file takes several times its size in memory, so uploads take turns.
        self._readers = asyncio.Semaphore(2)

    @asynccontextmanager
    async def received(self, request: Request) -> AsyncIterator[tuple[Path, str | None]]:
        """The file on disk, and its name if it came in a form, once it may be read."""
        async with _on_disk(request, self._limit) as found, self._readers:
            yield found


@asynccontextmanager
async def _on_disk(request: Request, limit: int) -> AsyncIterator[tuple[Path, str | None]]:
    request = Request(request.scope, bounded(request.receive, dict(request.headers.raw), limit))
    with tempfile.TemporaryDirectory(prefix=_PREFIX) as folder:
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


def _only_file(parts: list[tuple[str, UploadFile | str]]) -> UploadFile:
    if len(parts) != 1 or isinstance(parts[0][1], str):
        raise Invalid(
            "The form must hold one file and nothing else, as with `curl -F file=@data.csv`. "
            "Options go in the query string."
        )
    return parts[0][1]


def sweep_uploads() -> None:
    """Remove the folders of uploads that a kill cut short."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):  # Another user's, or one whose upload has just ended.
            changed = max(path.stat().st_mtime for path in (folder, *folder.iterdir()))
            if time.time() - changed > STRAY_SECONDS:
                shutil.rmtree(folder)
