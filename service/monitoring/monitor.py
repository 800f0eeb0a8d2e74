"""The door to the fleets. One thread owns them, so nothing that touches them needs a lock."""

import asyncio
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

from adesn.service.errors import Unavailable
from adesn.service.monitoring.fleet import Fleet
from adesn.service.monitoring.fleets import Fleets
from adesn.service.monitoring.ingestion import Delivery, Ingestion
from adesn.service.monitoring.outputs import Exposition, Readings, read_fleet
from adesn.service.monitoring.samples import Batch, Discard
from adesn.service.monitoring.store import Watches
from adesn.service.monitoring.tending import Tending
from adesn.service.settings import Settings
from adesn.service.storage.database import Database

MOST_WAITING_BYTES = 64 * 2**20
GROUP_SAMPLES = 20_000

Result = TypeVar("Result")


@dataclass
class _Write:
    decode: Callable[[], Batch]
    size: int
    only: int | None
    outcome: Future[Counter[Discard]] = field(default_factory=Future)


class Monitor:
    def __init__(self, database: Database, settings: Settings) -> None:
        self.watches = Watches(database, settings)
        self.exposition = Exposition()
        # These three are for the functions that are handed to `call`.
        self.fleets = Fleets(database)
        self.ingestion = Ingestion(database, self.fleets, settings)
        self._tending = Tending(database, self.fleets, settings)

        self._thread = ThreadPoolExecutor(1, thread_name_prefix="fleets")
        self._most_waiting = settings.limits.waiting_requests
        self._waiting: list[_Write] = []
        self._waiting_bytes = 0
        self._guard = threading.Lock()

    def write(
        self, decode: Callable[[], Batch], size: int, only: int | None = None
    ) -> Future[Counter[Discard]]:
        """Decode and store a body. Once it is committed, the future gives what was turned away."""
        write = _Write(decode, size, only)
        write.outcome.set_running_or_notify_cancel()
        with self._guard:
            if len(self._waiting) >= self._most_waiting or self._waiting_bytes > MOST_WAITING_BYTES:
                raise Unavailable("The server is overloaded. Try again shortly.")
            self._waiting.append(write)
            self._waiting_bytes += size
        self._thread.submit(self._write_group)
        return write.outcome

    def call(self, look: Callable[[], Result]) -> Future[Result]:
        """Run a function on the fleets' thread, once they are level with the database."""

        def level_and_look() -> Result:
            self.fleets.refresh()
            return look()

        return self._thread.submit(level_and_look)

    async def look(self, name: str, look: Callable[[Fleet], Result]) -> Result:
        return await asyncio.wrap_future(self.call(lambda: look(self.fleets.named(name))))

    def readings(self) -> list[Readings]:
        """For `call`."""
        return [read_fleet(fleet) for fleet in self.fleets.sound()]

    async def tend(self) -> None:
        """Do the upkeep that is due, in slices, between which samples are taken in."""
        while await asyncio.wrap_future(self._thread.submit(self._tending.work)):
            pass

    async def close(self) -> None:
        await asyncio.to_thread(self._thread.shutdown)

    def _write_group(self) -> None:
        """Store together what has arrived, which an earlier call may have left empty."""
        group: list[tuple[_Write, Delivery]] = []
        samples = 0
        while samples < GROUP_SAMPLES and (write := self._next()):
            try:
                group.append((write, Delivery(write.decode(), write.only)))
                samples += len(group[-1][1].batch.times) + 1
            except Exception as error:
                write.outcome.set_exception(error)
        if not group:
            return
        try:
            self.ingestion.ingest([delivery for _, delivery in group])
        except Exception as error:
            for write, _ in group:
                write.outcome.set_exception(error)
        else:
            for write, delivery in group:
                write.outcome.set_result(delivery.discarded)

    def _next(self) -> _Write | None:
        with self._guard:
            if not self._waiting:
                return None
            self._waiting_bytes -= self._waiting[0].size
            return self._waiting.pop(0)
