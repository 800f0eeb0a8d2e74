"""Carry a job through to a final state, whatever goes wrong."""

import time
from collections.abc import Callable, Mapping

import structlog

from adesn.core import AdesnError
from adesn.service.base.errors import ServiceError, Unavailable
from adesn.service.jobs.run import Run, Withdrawn
from adesn.service.storage.database import Database

log = structlog.get_logger(__name__)

# By kind of job. A handler ends by calling `run.succeed`, and may be run again.
Handlers = Mapping[str, Callable[[Run], None]]

MOST_ATTEMPTS = 3
# Seconds to wait after each outage of a store. After the last, the job fails with the cause.
OUTAGE_PAUSES = (1, 2, 4, 8, 15, 30, 60)


def execute(database: Database, handlers: Handlers, job_id: str, worker: str) -> None:
    pauses = list(OUTAGE_PAUSES)
    with structlog.contextvars.bound_contextvars(job=job_id):
        while True:
            run = None
            try:
                run = Run.claim(database, job_id, worker)
                if run is not None and (reason := _attempt(handlers, run, bool(pauses))):
                    log.warning("job failed", reason=reason)
                    run.fail(reason)
                return
            except Unavailable:
                # While the database itself is away nothing can be recorded, so waiting is free.
                time.sleep(pauses.pop(0) if run and pauses else 1)


def _attempt(handlers: Handlers, run: Run, may_wait: bool) -> str | None:
    """Do the job. Return why it failed, if it did."""
    if run.attempt > MOST_ATTEMPTS:
        return (
            f"The worker died {MOST_ATTEMPTS} times while running this job. The usual cause is "
            "too little memory: give the worker more, or use fewer rows, columns or neurons."
        )
    log.info("job started", kind=run.kind, attempt=run.attempt)
    try:
        handlers[run.kind](run)
        log.info("job succeeded")
    except Withdrawn:
        log.info("job withdrawn")
    except (ServiceError, AdesnError) as error:
        if may_wait and isinstance(error, Unavailable):
            raise
        return str(error)
    except MemoryError:
        return "The worker ran out of memory. Give it more, or use fewer rows, columns or neurons."
    except Exception:
        log.exception("unexpected error")
        return "An internal error, which the worker's log has under this job's id."
    return None
