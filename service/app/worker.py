"""`adesn worker`: a process that runs jobs, one at a time."""

import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

import structlog

from adesn.core import warm_up
from adesn.service.app import reloading
from adesn.service.app.config import Config
from adesn.service.app.handlers import handlers
from adesn.service.app.startup import open_services
from adesn.service.base.errors import Unavailable
from adesn.service.base.logs import configure_logs
from adesn.service.jobs.queue import Queue
from adesn.service.storage.tables import new_id

log = structlog.get_logger(__name__)

DISPATCH_SECONDS = 0.05
CHECKPOINT_SECONDS = 30  # for when no server is running


def work(settings: Config, rereads: reloading.Rereads, worker: str | None = None) -> NoReturn:
    worker = worker or new_id("worker")
    services = open_services(settings)
    stop = threading.Event()
    beat = settings.worker_timeout_seconds / 5
    services.jobs.heartbeat(worker)
    _repeat(beat, lambda: services.jobs.heartbeat(worker), stop)
    queue = Queue(services.database, services.jobs, handlers(services), worker)
    configure_logs(settings.log_level)  # DBOS has just installed a format of its own.

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    threading.Thread(target=warm_up, kwargs={"training": True}, daemon=True).start()
    _repeat(DISPATCH_SECONDS, queue.dispatch, stop)
    _repeat(min(beat, 1), queue.tidy, stop)
    _repeat(CHECKPOINT_SECONDS, services.database.checkpoint, stop)
    _repeat(min(60, settings.limits.job_retention_seconds), services.jobs.prune, stop)
    reloading.follow(settings, rereads)
    log.info("worker started", worker=worker)

    stop.wait()
    with suppress(Unavailable):
        services.jobs.retire(worker, blameless=True)
    log.info("worker stopped", worker=worker)
    # A job's thread cannot be interrupted, and the job is safe to run again elsewhere.
    os._exit(0)


def _repeat(seconds: float, chore: Callable[[], None], stop: threading.Event) -> None:
    def loop() -> None:
        while not stop.wait(seconds):
            try:
                chore()
            except Exception as error:
                if not isinstance(error, Unavailable):
                    log.warning("a background chore failed", cause=str(error))
                stop.wait(1)

    threading.Thread(target=loop, daemon=True).start()
