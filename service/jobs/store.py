"""Jobs' records, which are the truth about a job. The queue only decides where it runs."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, get_args

import sqlalchemy as sa

from adesn.service.base.errors import Conflict, NotFound, Unavailable, quoted
from adesn.service.base.schemas import Page
from adesn.service.base.settings import Settings
from adesn.service.jobs.schemas import UNFINISHED, Job, JobsQuery, State
from adesn.service.jobs.tables import jobs, workers
from adesn.service.storage.database import Database
from adesn.service.storage.tables import new_id

_unfinished = jobs.c.state.in_(UNFINISHED)


class QueueFull(Unavailable):
    pass


class Jobs:
    def __init__(
        self, database: Database, settings: Settings, delete_products: Callable[[list[str]], None]
    ) -> None:
        """`delete_products` removes whatever lasts only as long as the jobs with these ids."""
        self._database = database
        self._delete_products = delete_products
        self._limits = settings.limits
        self._worker_timeout = settings.worker_timeout_seconds

    def submit(
        self,
        kind: str,
        request: Mapping[str, Any],
        model: str | None = None,
        version: int | None = None,
        within: sa.Connection | None = None,
    ) -> Job:
        """Queue a job, in a transaction of its own or `within` the caller's.

        `request["datasets"]`, if present, are kept from deletion until it ends.
        """
        job_id = new_id("job")
        with nullcontext(within) if within else self._database.write() as connection:
            queued = connection.execute(sa.select(sa.func.count()).where(jobs.c.state == "queued"))
            if queued.scalar_one() >= self._limits.queued_jobs:
                raise QueueFull(
                    f"The queue is at its limit of {self._limits.queued_jobs} jobs. "
                    "Wait, cancel some, or add workers."
                )
            about = {"kind": kind, "request": request, "model": model, "version": version}
            fresh = {"state": "queued", "progress": 0, "attempts": 0, "created_at": time.time()}
            connection.execute(jobs.insert().values(id=job_id, **about, **fresh))
            return _find(connection, job_id)

    def get(self, job_id: str) -> Job:
        with self._database.read() as connection:
            return _find(connection, job_id)

    def page(self, query: JobsQuery) -> Page[Job]:
        wanted = query.model_dump(include={"state", "model"}, exclude_none=True)
        wanted |= {"model_deleted": False} if query.model else {}
        chosen = jobs.select().filter_by(**wanted).order_by(jobs.c.created_at.desc())
        with self._database.read() as connection:
            return query.page(connection, chosen, Job.model_validate)

    def cancel(self, job_id: str) -> Job:
        with self._database.write() as connection:
            _cancel(connection, jobs.c.id == job_id)
            return _find(connection, job_id)

    def delete(self, job_id: str) -> None:
        if not self.get(job_id).finished:
            raise Conflict(f"The job has not finished. POST /v1/jobs/{job_id}/cancel first.")
        self._delete([job_id])

    def prune(self) -> None:
        """Forget finished jobs that are past their retention."""
        cutoff = time.time() - self._limits.job_retention_seconds
        old = sa.select(jobs.c.id).where(jobs.c.created_at < cutoff, jobs.c.finished_at < cutoff)
        with self._database.read() as connection:
            ids = list(connection.scalars(old.limit(10_000)))
        if ids:
            self._delete(ids)

    def unfinished(self) -> list[str]:
        query = sa.select(jobs.c.id).where(_unfinished).order_by(jobs.c.created_at)
        with self._database.read() as connection:
            return list(connection.scalars(query))

    def count_by_state(self) -> dict[str, int]:
        query = sa.select(jobs.c.state, sa.func.count()).group_by(jobs.c.state)
        with self._database.read() as connection:
            return dict.fromkeys(get_args(State), 0) | dict(connection.execute(query).all())

    def refuse_if_reading(self, dataset_id: str) -> None:
        with self._database.read() as connection:
            active = connection.execute(sa.select(jobs.c.id, jobs.c.request).where(_unfinished))
            for job_id, request in active.all():
                if dataset_id in request.get("datasets", ()):
                    raise Conflict(f"Job {job_id} needs this dataset. Wait for it, or cancel it.")

    def heartbeat(self, worker: str) -> None:
        with self._database.write(fsync=False) as connection:
            now, own = self._database.now(), workers.c.id == worker
            silence = now - workers.c.seen_at
            if connection.scalar(sa.select(silence > self._worker_timeout / 2).where(own)):
                # The database may have been away, and then nobody's silence means anything.
                connection.execute(workers.update().values(seen_at=now))
            connection.execute(workers.delete().where(own | (silence > 10 * self._worker_timeout)))
            connection.execute(workers.insert().values(id=worker, seen_at=now))

    def live_workers(self) -> set[str]:
        recent = workers.c.seen_at > self._database.now() - self._worker_timeout
        with self._database.read() as connection:
            return set(connection.scalars(sa.select(workers.c.id).where(recent)))

    def retire(self, worker: str, blameless: bool) -> None:
        """Free a worker's job at once. An orderly stop does not count against that job."""
        own = jobs.update().where(jobs.c.worker == worker, jobs.c.state == "running")
        attempts = jobs.c.attempts - int(blameless)
        with self._database.write() as connection:
            connection.execute(own.values(state="queued", worker=None, attempts=attempts))
            connection.execute(workers.delete().where(workers.c.id == worker))

    def _delete(self, ids: list[str]) -> None:
        self._delete_products(ids)
        with self._database.write() as connection:
            connection.execute(jobs.delete().where(jobs.c.id.in_(ids)))


def unfinished_for_model(connection: sa.Connection, model: str) -> str | None:
    query = sa.select(jobs.c.id).where(_unfinished, jobs.c.model == model).limit(1)
    job_id: str | None = connection.scalar(query)
    return job_id


def withdraw(connection: sa.Connection, ids: Sequence[str]) -> None:
    """Forget jobs that have made nothing of their own. One that is running stops."""
    connection.execute(jobs.delete().where(jobs.c.id.in_(ids)))


def disown(connection: sa.Connection, model: str) -> None:
    """A model is being deleted. Its jobs stop, and are not those of the next one with its name."""
    _cancel(connection, jobs.c.model == model)
    connection.execute(jobs.update().where(jobs.c.model == model).values(model_deleted=True))


def _cancel(connection: sa.Connection, which: sa.ColumnElement[bool]) -> None:
    change = jobs.update().where(which, _unfinished)
    connection.execute(change.values(state="cancelled", finished_at=time.time()))


def _find(connection: sa.Connection, job_id: str) -> Job:
    row = connection.execute(jobs.select().where(jobs.c.id == job_id)).mappings().first()
    if row is None:
        raise NotFound(f"There is no job {quoted(job_id)}. Finished jobs are kept for a time only.")
    return Job.model_validate(row)
