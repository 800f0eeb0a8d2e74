"""One writer for a hot path: requests that arrive together share a transaction and its commit."""

import asyncio
import contextvars
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Generic, Protocol, TypeVar

from adesn.service.errors import Unavailable
from adesn.service.storage.database import LOCK_WAIT_SECONDS, Database, Sql, is_busy

# Up to this many rows take a few milliseconds, less than handing them to a thread is worth.
INLINE_ROWS = 2_000
GROUP_ROWS = 20_000
WAITING_ROWS = 2_000_000

Work = TypeVar("Work")
Work_contra = TypeVar("Work_contra", contravariant=True)


class Writer(Protocol[Work_contra]):
    def write(self, sql: Sql, group: Sequence[Work_contra]) -> Sequence[Any]:
        """Do the work inside a transaction. Return a result, or an exception, for each item."""

    def discard(self, group: Sequence[Work_contra]) -> None:
        """The transaction failed: forget whatever `write` changed in memory."""


class GroupCommit(Generic[Work]):
    """Runs one group at a time, so its writer needs no locks around state in memory."""

    def __init__(
        self, database: Database, writer: Writer[Work], *, most_waiting: int, fsync: bool
    ) -> None:
        self._database = database
        self._writer = writer
        self._most_waiting = most_waiting
        self._fsync = fsync
        self._waiting: list[tuple[Work, int, asyncio.Future[Any]]] = []
        self._waiting_rows = 0
        self._task: asyncio.Task[None] | None = None
        self._connection: Any = None

    def submit(self, work: Work, rows: int) -> asyncio.Future[Any]:
        """Queue work of about `rows` rows. The future resolves once it is committed."""
        if len(self._waiting) >= self._most_waiting or self._waiting_rows > WAITING_ROWS:
            raise Unavailable("The server is overloaded. Try again shortly.")
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        self._waiting.append((work, rows, future))
        self._waiting_rows += rows
        if self._task is None:
            # An empty context, or the logs would blame every group on the first request.
            self._task = loop.create_task(self._drain(), context=contextvars.Context())
        return future

    async def close(self) -> None:
        if self._task is not None:
            await self._task
        self._disconnect()

    async def _drain(self) -> None:
        while self._waiting:
            count = rows = 0
            while count < len(self._waiting) and rows < GROUP_ROWS:
                rows += self._waiting[count][1]
                count += 1
            taken, self._waiting = self._waiting[:count], self._waiting[count:]
            self._waiting_rows -= rows
            results = await self._commit([work for work, _, _ in taken], rows)
            for (_, _, future), result in zip(taken, results, strict=True):
                _settle(future, result)
        self._task = None

    async def _commit(self, group: list[Work], rows: int) -> Sequence[Any]:
        try:
            if not self._database.is_sqlite:
                return await asyncio.to_thread(lambda: self._write(self._begin_remote(), group))
            sql = await self._begin_local()
            if rows <= INLINE_ROWS and not self._fsync:
                return self._write(sql, group)
            return await asyncio.to_thread(self._write, sql, group)
        except Exception as error:
            self._writer.discard(group)
            self._disconnect()
            failed = isinstance(error, self._database.failures)
            return [self._database.unavailable(error) if failed else error] * len(group)

    def _write(self, sql: Sql, group: list[Work]) -> Sequence[Any]:
        results = self._writer.write(sql, group)
        sql.run("COMMIT")
        return results

    async def _begin_local(self) -> Sql:
        sql = self._open(self._prepare_sqlite)
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        while True:
            try:
                sql.run("BEGIN IMMEDIATE")
                return sql
            except self._database.failures as error:
                if not is_busy(error) or time.monotonic() > deadline:
                    raise
            await asyncio.sleep(0.001)

    def _begin_remote(self) -> Sql:
        # The kept connection may have died while idle; that is no reason to fail a request.
        if self._connection is not None:
            with suppress(*self._database.failures):
                self._sql.run("BEGIN")
                return self._sql
            self._disconnect()
        sql = self._open(lambda connection: connection.set_autocommit(True))
        sql.run("BEGIN")
        return sql

    def _open(self, prepare: Callable[[Any], None]) -> Sql:
        if self._connection is None:
            self._connection = self._database.engine.raw_connection()
            driver_connection = self._connection.driver_connection
            self._connection.detach()  # Its settings must never reach the pool.
            prepare(driver_connection)
            self._sql = Sql(driver_connection)
        return self._sql

    def _prepare_sqlite(self, connection: Any) -> None:
        # Waiting for a lock is done by sleeping in the event loop, not by blocking it.
        connection.execute("PRAGMA busy_timeout=0")
        connection.execute(f"PRAGMA synchronous={'FULL' if self._fsync else 'NORMAL'}")
        connection.execute("PRAGMA wal_autocheckpoint=8000")
        connection.execute("PRAGMA cache_size=-32000")

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with suppress(*self._database.failures):
                connection.rollback()
            connection.close()


def _settle(future: asyncio.Future[Any], result: object) -> None:
    if future.cancelled():
        return
    if isinstance(result, Exception):
        future.set_exception(result)
    else:
        future.set_result(result)
