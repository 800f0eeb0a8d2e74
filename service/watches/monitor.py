"""The door to the fleets. One thread owns them, so nothing that touches them needs a lock."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import sqlalchemy as sa

from adesn.service.base.settings import Settings
from adesn.service.incidents.mutes import Mutes
from adesn.service.jobs.store import Jobs
from adesn.service.metrics.exposition import Readings
from adesn.service.metrics.samples import Batch, Discard
from adesn.service.storage.database import Database
from adesn.service.storage.group_commit import GroupCommit
from adesn.service.watches.intake.ingestion import Delivery, Ingestion
from adesn.service.watches.state.fleet import Fleet
from adesn.service.watches.state.fleets import Fleets
from adesn.service.watches.store import Watches, recorded_problems
from adesn.service.watches.upkeep.tending import Tending
from adesn.service.watches.views import read_fleet

MOST_WAITING_BYTES = 64 * 2**20
GROUP_SAMPLES = 20_000

Result = TypeVar("Result")


class _Write(NamedTuple):
    decode: Callable[[], Batch]
    only: int | None


class Monitor:
    def __init__(
        self, database: Database, watches: Watches, jobs: Jobs, mutes: Mutes, settings: Settings
    ) -> None:
        self.watches = watches
        self.mutes = mutes
        # These are for the functions that are handed to `call`.
        self.fleets = Fleets(database)
        self.ingestion = Ingestion(database, self.fleets, mutes, settings)
        self.tending = Tending(database, self.fleets, self.ingestion, jobs, mutes, settings)

        self._thread = ThreadPoolExecutor(1, thread_name_prefix="fleets")
        self._commits = GroupCommit(
            self._commit,
            most_waiting=settings.limits.waiting_requests,
            most_size=MOST_WAITING_BYTES,
        )

    async def write(
        self, decode: Callable[[], Batch], size: int, only: int | None = None
    ) -> Counter[Discard]:
        """Decode and store a body of `size` bytes. Once it is committed, say what was refused."""
        discarded: Counter[Discard] = await self._commits.submit(_Write(decode, only), size)
        return discarded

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
        return [read_fleet(fleet, self.mutes.rules()) for fleet in self.fleets.sound()]

    def problems(self) -> dict[str, dict[str, str]]:
        """For `call`: by watch and activity, what is going wrong."""
        return {record["name"]: self.problems_of(record) for record in self.watches.records()}

    def problems_of(self, record: sa.RowMapping) -> dict[str, str]:
        key = record["key"]
        blocked = "Another server holds it and does not answer, so its samples get 503."
        own = {
            "storage": self.fleets.damaged.get(key),
            "upkeep": self.tending.problem(key),
            "lock": blocked if key in self.fleets.blocked else None,
        }
        intake = self.ingestion.tallies[key].problems(self.fleets.by_key.get(key))
        found = recorded_problems(record) | intake
        return found | {activity: text for activity, text in own.items() if text}

    async def tend(self) -> None:
        """Do the upkeep that is due, in slices, between which samples are taken in."""
        while await asyncio.wrap_future(self._thread.submit(self.tending.work)):
            pass

    async def close(self) -> None:
        await self._commits.close()
        await asyncio.to_thread(self._thread.shutdown)

    def _commit(self, waiting: Iterator[_Write]) -> Awaitable[list[Counter[Discard] | Exception]]:
        return asyncio.wrap_future(self._thread.submit(self._write_group, waiting))

    def _write_group(self, waiting: Iterator[_Write]) -> list[Counter[Discard] | Exception]:
        decoded: list[Delivery | Exception] = []
        samples = 0
        for write in waiting:
            try:
                decoded.append(delivery := Delivery(write.decode(), write.only))
                samples += len(delivery.batch.times) + 1
            except Exception as error:
                decoded.append(error)
            if samples >= GROUP_SAMPLES:
                break
        try:
            if samples:
                self.ingestion.ingest([each for each in decoded if isinstance(each, Delivery)])
        except Exception as error:
            return [error if isinstance(each, Delivery) else each for each in decoded]
        return [
            each.failure or each.discarded if isinstance(each, Delivery) else each
            for each in decoded
        ]
