"""Keeps one worker process running beside the API."""

import asyncio
import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress

import structlog

from adesn.service.app.services import Services
from adesn.service.base.errors import Unavailable
from adesn.service.storage.tables import new_id

log = structlog.get_logger(__name__)

CHECK_SECONDS = 0.5
STOP_SECONDS = 5


class Supervisor:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._process: subprocess.Popen[bytes] | None = None
        self._sending = threading.Lock()

    def start(self) -> None:
        self._task = asyncio.create_task(self._supervise())

    async def stop(self) -> None:
        self._task.cancel()
        if self._process is not None:
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                await asyncio.to_thread(self._process.wait, STOP_SECONDS)
            self._process.kill()

    def send_settings(self) -> None:
        """A worker that has died gets none, and its successor gets them as it starts."""
        with self._sending, suppress(BrokenPipeError):
            if self._process is not None and (pipe := self._process.stdin) is not None:
                pickle.dump(pickle.dumps(self._services.settings), pipe)
                pipe.flush()

    async def _supervise(self) -> None:
        # By then the compiled kernel is in its cache, and serving has had the machine to itself.
        await self._services.lifecycle.warm.wait()
        while True:
            worker = new_id("worker")
            try:
                self._process = process = self._spawn(worker)
                self.send_settings()
                while process.poll() is None:  # noqa: ASYNC110 - a thread would outlive `stop`.
                    await asyncio.sleep(CHECK_SECONDS)
                log.error("the worker died; starting another", status=process.returncode)
            except OSError as error:
                log.error("cannot start a worker", cause=str(error))
            with suppress(Unavailable):
                await asyncio.to_thread(self._services.jobs.retire, worker, blameless=False)
            await asyncio.sleep(CHECK_SECONDS)

    def _spawn(self, worker: str) -> subprocess.Popen[bytes]:
        # Training leaves a core to serving. -P keeps the current folder off the import path.
        threads = {"OPENBLAS_NUM_THREADS": str(max(1, (os.cpu_count() or 1) - 1))}
        command = [sys.executable, "-P", "-m", "adesn.service.app.child", worker]
        return subprocess.Popen(command, stdin=subprocess.PIPE, env=threads | os.environ)
