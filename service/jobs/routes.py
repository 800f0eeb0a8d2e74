import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import Query, Response
from fastapi.responses import StreamingResponse

from adesn.service.errors import ServiceError
from adesn.service.jobs.schemas import Job, JobsQuery
from adesn.service.schemas import Page
from adesn.service.services import Services
from adesn.service.web.routing import NameInPath, Wired, feature_router

router = feature_router("jobs")

LONGEST_WAIT_SECONDS = 3600
KEEP_ALIVE_SECONDS = 15


def accepted(job: Job, response: Response) -> Job:
    """The reply of a route that queues a job."""
    response.headers["location"] = f"/v1/jobs/{job.id}"
    return job


@router.get("/v1/jobs")
def list_jobs(query: Annotated[JobsQuery, Query()], services: Wired) -> Page[Job]:
    """Jobs, newest first."""
    return services.jobs.page(query)


@router.get("/v1/jobs/{job_id}")
async def get_job(
    job_id: NameInPath,
    services: Wired,
    wait: Annotated[float, Query(ge=0, le=LONGEST_WAIT_SECONDS)] = 0,
) -> Job:
    """With `wait`, the reply comes when the job finishes or after that many seconds."""
    deadline = time.monotonic() + wait
    async for job in _follow(services, job_id):
        if time.monotonic() >= deadline:
            return job
    return job


@router.get(
    "/v1/jobs/{job_id}/events",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/event-stream": {}}}},
)
def get_job_events(job_id: NameInPath, services: Wired) -> Response:
    """Server-sent events, each holding the job, one for every change until it finishes."""
    services.jobs.get(job_id)
    headers = {"cache-control": "no-store", "x-accel-buffering": "no"}
    return StreamingResponse(_events(services, job_id), 200, headers, "text/event-stream")


@router.post("/v1/jobs/{job_id}/cancel")
def cancel_job(job_id: NameInPath, services: Wired) -> Job:
    """A cancelled job adds no version. One that has finished stays as it is."""
    return services.jobs.cancel(job_id)


@router.delete("/v1/jobs/{job_id}", status_code=204)
def delete_job(job_id: NameInPath, services: Wired) -> None:
    """Forget a finished job, and a backtest's rows. A trained version stays."""
    services.jobs.delete(job_id)


async def _follow(services: Services, job_id: str) -> AsyncIterator[Job]:
    began = time.monotonic()
    while True:
        job = await asyncio.to_thread(services.jobs.get, job_id)
        yield job
        if job.finished or services.stopping.is_set():
            return
        # Looking less often as the wait grows adds only a few percent to any job's time.
        await asyncio.sleep(min(0.5, 0.015 + (time.monotonic() - began) / 50))


async def _events(services: Services, job_id: str) -> AsyncIterator[str]:
    sent, sent_at = None, 0.0
    # Once the reply has begun, ending it is all that can be done; the client reconnects.
    with suppress(ServiceError):
        async for job in _follow(services, job_id):
            if job != sent or time.monotonic() - sent_at > KEEP_ALIVE_SECONDS:
                sent, sent_at = job, time.monotonic()
                yield f"data: {job.model_dump_json()}\n\n"
