"""One worker's attempt at one job."""

import time
from contextlib import suppress
from typing import Any, Self

import sqlalchemy as sa

from adesn.service.base.errors import Conflict, Unavailable
from adesn.service.jobs.schemas import UNFINISHED
from adesn.service.jobs.tables import jobs
from adesn.service.storage.database import Database

REPORT_EVERY_SECONDS = 0.2


class Withdrawn(Conflict):
    """The job was cancelled, or was given to another worker."""


class Run:
    def __init__(self, database: Database, record: sa.RowMapping) -> None:
        self.id: str = record["id"]
        self.kind: str = record["kind"]
        self.model: str = record["model"]
        self.version: int | None = record["version"]
        self.request: dict[str, Any] = record["request"]
        self.attempt: int = record["attempts"]
        self._worker = record["worker"]
        self._database = database
        self._reported_at = time.monotonic()

    @classmethod
    def claim(cls, database: Database, job_id: str, worker: str) -> Self | None:
        """Take a job over, unless it has finished."""
        change = jobs.update().where(jobs.c.id == job_id, jobs.c.state.in_(UNFINISHED))
        # A worker that tries again after an outage has not been killed by the job.
        attempts = jobs.c.attempts + sa.case((jobs.c.worker == worker, 0), else_=1)
        change = change.values(
            state="running", progress=0, worker=worker, attempts=attempts, started_at=time.time()
        )
        with database.write() as connection:
            record = connection.execute(change.returning(jobs)).mappings().first()
        return None if record is None else cls(database, record)

    def report(self, progress: float) -> None:
        """Record progress. Raises Withdrawn when the work should stop."""
        if time.monotonic() - self._reported_at < REPORT_EVERY_SECONDS:
            return
        with suppress(Unavailable), self._database.write(fsync=False) as connection:
            self._update(connection, progress=round(progress, 3))
        self._reported_at = time.monotonic()

    def succeed(self, connection: sa.Connection, **outcome: Any) -> None:
        """Finish in the transaction that stores the job's product; give `version` or `result`."""
        self._update(connection, state="succeeded", progress=1, finished_at=time.time(), **outcome)

    def fail(self, reason: str) -> None:
        with suppress(Withdrawn), self._database.write() as connection:
            self._update(connection, state="failed", error=reason, finished_at=time.time())

    def _update(self, connection: sa.Connection, **values: Any) -> None:
        own = (jobs.c.id == self.id, jobs.c.state == "running", jobs.c.worker == self._worker)
        if not connection.execute(jobs.update().where(*own).values(values)).rowcount:
            raise Withdrawn("The job is no longer this worker's.")
