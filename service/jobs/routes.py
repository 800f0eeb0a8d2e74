import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import Depends, Query, Response
from fastapi.sse import EventSourceResponse

from adesn.service.base.errors import ServiceError
from adesn.service.base.lifecycle import Lifecycle
from adesn.service.base.schemas import Page
from adesn.service.jobs.schemas import Job, JobsQuery
from adesn.service.jobs.store import Jobs
from adesn.service.web.routing import NameInPath, Wired, feature_router

router = feature_router("jobs")

LONGEST_WAIT_SECONDS = 3600


def accepted(job: Job, response: Response) -> Job:
    """The reply of a route that queues a job."""
    response.headers["location"] = f"/v1/jobs/{job.id}"
    return job


@router.get("/v1/jobs")
def list_jobs(query: Annotated[JobsQuery, Query()], jobs: Wired[Jobs]) -> Page[Job]:
    """Jobs, newest first."""
    return jobs.page(query)


@router.get("/v1/jobs/{job_id}")
async def get_job(
    job_id: NameInPath,
    jobs: Wired[Jobs],
    lifecycle: Wired[Lifecycle],
    wait: Annotated[float, Query(ge=0, le=LONGEST_WAIT_SECONDS)] = 0,
) -> Job:
    """With `wait`, the reply comes when the job finishes or after that many seconds."""
    deadline = time.monotonic() + wait
    async for job in _follow(jobs, lifecycle, job_id):
        if time.monotonic() >= deadline:
            return job
    return job


def _existing(job_id: NameInPath, jobs: Wired[Jobs]) -> str:
    """As a dependency it runs before the reply begins, while a 404 can still be sent."""
    return jobs.get(job_id).id


@router.get("/v1/jobs/{job_id}/events", response_class=EventSourceResponse)
async def get_job_events(
    found: Annotated[str, Depends(_existing)], jobs: Wired[Jobs], lifecycle: Wired[Lifecycle]
) -> AsyncIterator[Job]:
    """Server-sent events, each holding the job, one for every change until it finishes."""
    sent = None
    # Once the reply has begun, ending it is all that can be done; the client reconnects.
    with suppress(ServiceError):
        async for job in _follow(jobs, lifecycle, found):
            if job != sent:
                yield (sent := job)


@router.post("/v1/jobs/{job_id}/cancel")
def cancel_job(job_id: NameInPath, jobs: Wired[Jobs]) -> Job:
    """A cancelled job adds no version. One that has finished stays as it is."""
    return jobs.cancel(job_id)


@router.delete("/v1/jobs/{job_id}", status_code=204)
def delete_job(job_id: NameInPath, jobs: Wired[Jobs]) -> None:
    """Forget a finished job, and a backtest's rows. A trained version stays."""
    jobs.delete(job_id)


async def _follow(jobs: Jobs, lifecycle: Lifecycle, job_id: str) -> AsyncIterator[Job]:
    began = time.monotonic()
    while True:
        job = await asyncio.to_thread(jobs.get, job_id)
        yield job
        if job.finished or lifecycle.stopping.is_set():
            return
        # Looking less often as the wait grows adds only a few percent to any job's time.
        await asyncio.sleep(min(0.5, 0.015 + (time.monotonic() - began) / 50))
