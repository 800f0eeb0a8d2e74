"""A connection kept for one hot path, whose small transactions run on the event loop itself."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from adesn.service.storage.database import LOCK_WAIT_SECONDS, TIMEOUTS, Database, Sql, is_busy

Result = TypeVar("Result")

# A commit that is quicker than this gains nothing from a thread.
QUICK_SECONDS = 0.0005
_BEGIN = f"BEGIN; {TIMEOUTS}"


class Writer:
    """For one transaction at a time."""

    def __init__(self, database: Database, *, fsync: bool) -> None:
        self._database = database
        self._fsync = fsync
        self._connection: Any = None
        self._commit_seconds = 0.0  # An EWMA.

    async def transact(self, write: Callable[[Sql], Result], *, brief: bool) -> Result:
        """Run a function and commit. `brief` work costs less than handing it to a thread would."""

        def committed(sql: Sql) -> Result:
            result = write(sql)
            sql.run("COMMIT")
            return result

        try:
            if not self._database.is_sqlite:
                return await asyncio.to_thread(lambda: committed(self._begin_remote()))
            sql = await self._begin_local()
            if not brief:
                return await asyncio.to_thread(committed, sql)
            result = write(sql)
            if self._commit_seconds < QUICK_SECONDS:
                self._commit(sql)
            else:  # The next group gathers while the disk syncs.
                await asyncio.to_thread(self._commit, sql)
            return result
        except Exception as error:
            self.close()
            if isinstance(error, self._database.failures):
                raise self._database.unavailable(error) from error
            raise

    def _commit(self, sql: Sql) -> None:
        began = time.perf_counter()
        sql.run("COMMIT")
        self._commit_seconds += (time.perf_counter() - began - self._commit_seconds) / 8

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
                self._sql.run(_BEGIN)
                return self._sql
            self.close()
        sql = self._open(lambda connection: connection.set_autocommit(True))
        sql.run(_BEGIN)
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
        connection.execute("PRAGMA cache_size=-32000")

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with suppress(*self._database.failures):
                connection.rollback()
            connection.close()
