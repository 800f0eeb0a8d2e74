"""The one way that rows reach sessions, whatever the transport.

Each transaction locks its sessions' records, and brings any state that another replica has moved
up to date before it adds rows. So memory is only ever a cache, and any replica can take any step.
"""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from adesn.core import Model
from adesn.service.base.errors import ServiceError, TooLarge
from adesn.service.base.instruments import Instruments
from adesn.service.base.lifecycle import Lifecycle
from adesn.service.base.settings import Settings
from adesn.service.incidents.mutes import Mutes
from adesn.service.models.store import Models
from adesn.service.sessions import journal
from adesn.service.sessions.group import Answer, Outcome, StepGroup
from adesn.service.sessions.journal import Live
from adesn.service.sessions.rows import count_rows
from adesn.service.sessions.schemas import AddressedStep, StepRequest, StepsRequest
from adesn.service.storage.database import Database, Sql
from adesn.service.storage.group_commit import GroupCommit
from adesn.service.storage.writer import Writer

# The cache's room for each of `cached_sessions`. One target takes about 10 KB, and 64 a megabyte.
BYTES_A_SESSION = 16 * 2**10
# Up to this many rows take a few milliseconds.
BRIEF_ROWS = 2_000
GROUP_ROWS = 20_000
WAITING_ROWS = 2_000_000


class _Work(NamedTuple):
    sessions: Sequence[str]
    rows: int
    apply: Callable[[StepGroup], Any]


class Stepper:
    def __init__(
        self,
        database: Database,
        models: Models,
        mutes: Mutes,
        instruments: Instruments,
        settings: Settings,
        lifecycle: Lifecycle,
    ) -> None:
        self._database = database
        self._models = models
        self._mutes = mutes
        self._instruments = instruments
        self._limits = settings.limits
        self._warm = lifecycle.warm
        # Least recently used first. Only `_commit` changes it or the state in it.
        self._cache: OrderedDict[str, Live] = OrderedDict()
        # A cached session keeps its model in memory too.
        self._holders: dict[Model, int] = {}
        self._cached_bytes = self._model_bytes = 0
        self._writer = Writer(database, fsync=settings.fsync_steps)
        self._commits = GroupCommit(
            self._commit, most_waiting=self._limits.waiting_requests, most_size=WAITING_ROWS
        )
        instruments.cached_sessions.set_function(lambda: len(self._cache))

    async def prepare(self, session_ids: Iterable[str]) -> None:
        """Fetch what cold sessions need, so that a slow file store holds up no other session."""
        cold = [each for each in session_ids if each not in self._cache]
        if cold:
            await self._warm.wait()
            await asyncio.to_thread(self._fetch_models, cold)

    def step(self, session_id: str, request: StepRequest) -> asyncio.Future[Answer]:
        work = _Work((session_id,), 1, lambda group: group.step(session_id, request))
        return self._commits.submit(work, 1)

    def steps(self, session_id: str, request: StepsRequest) -> asyncio.Future[Answer]:
        rows = count_rows(request)
        if rows > self._limits.batch_rows:
            limit = self._limits.batch_rows
            raise TooLarge(f"The batch has {rows:,} rows; the limit is {limit:,}. Split it.")
        work = _Work((session_id,), rows, lambda group: group.steps(session_id, request, rows))
        return self._commits.submit(work, rows)

    def step_each(self, steps: Sequence[AddressedStep]) -> asyncio.Future[list[Outcome]]:
        ids = [each.session for each in steps]
        work = _Work(ids, len(ids), lambda group: list(map(group.step, ids, steps)))
        return self._commits.submit(work, len(steps))

    async def drop_idle(self) -> None:
        if self._cache:
            await self._commits.submit(_Work((), 0, lambda _: None), 0)

    async def close(self) -> None:
        await self._commits.close()
        self._writer.close()

    async def _commit(self, waiting: Iterator[_Work]) -> list[Any]:
        works, rows = [], 0
        for work in waiting:
            works.append(work)
            if (rows := rows + work.rows) >= GROUP_ROWS:
                break
        try:
            write = partial(self._write, works)
            return await self._writer.transact(write, brief=rows <= BRIEF_ROWS)
        except Exception:
            for session_id in {each for work in works for each in work.sessions}:
                self._forget(session_id)  # Its memory may be ahead of the database.
            raise

    def _write(self, works: Sequence[_Work], sql: Sql) -> list[Any]:
        lives = self._lock(sql, {each for work in works for each in work.sessions})
        group = StepGroup(sql, lives, self._mutes.rules(sql), self._limits)
        results = [work.apply(group) for work in works]
        group.finish()
        self._instruments.rows.inc(group.rows)
        self._evict()
        return results

    def _lock(self, sql: Sql, ids: set[str]) -> dict[str, Live | ServiceError]:
        """Each session's current state, or why it cannot be had."""
        lives: dict[str, Live | ServiceError] = {}
        cache, now, era = self._cache, time.monotonic(), sql.era()
        doubtful = []
        for session_id in ids:
            live = cache.get(session_id)
            if live is not None and live.checked is era:
                cache.move_to_end(session_id)
                live.used_at = now
                lives[session_id] = live
            else:
                doubtful.append(session_id)
        if not doubtful:
            return lives
        # Locking in one order everywhere rules out deadlock between replicas.
        query = "SELECT id, lineage, seq FROM sessions WHERE {} ORDER BY key" + sql.for_update
        for session_id, lineage, seq in sql.rows_among(query, "id", doubtful):
            try:
                live = self._current(sql, session_id, lineage, seq)
                live.used_at, live.checked = now, era
                lives[session_id] = live
            except ServiceError as error:
                lives[session_id] = error
        for session_id in ids - lives.keys():
            self._forget(session_id)
            lives[session_id] = journal.missing(session_id)
        return lives

    def _current(self, sql: Sql, session_id: str, lineage: int, seq: int) -> Live:
        live = self._cache.get(session_id)
        if live and journal.catch_up(sql, live, lineage, seq):
            self._cache.move_to_end(session_id)
            return live
        self._forget(session_id)
        live = journal.load(sql, self._models, session_id, self._limits.history_rows)
        journal.settle(sql, live, self._limits.history_rows)
        self._cache[session_id] = live
        self._count(live, 1)
        return live

    def _forget(self, session_id: str) -> None:
        if live := self._cache.pop(session_id, None):
            self._count(live, -1)

    def _count(self, live: Live, change: int) -> None:
        model = live.stream.model
        self._cached_bytes += change * live.stream.state.nbytes
        before = self._holders.pop(model, 0)
        if before + change:
            self._holders[model] = before + change
        if not (before and before + change):
            self._model_bytes += change * model.nbytes

    def _evict(self) -> None:
        cache, limits = self._cache, self._limits
        cutoff, most = time.monotonic() - limits.idle_seconds, limits.cached_sessions
        while cache and (
            len(cache) > most
            or (self._cached_bytes > most * BYTES_A_SESSION and len(cache) > 1)
            or (self._model_bytes > limits.cached_model_bytes and len(self._holders) > 1)
            or next(iter(cache.values())).used_at < cutoff
        ):
            self._forget(next(iter(cache)))

    def _fetch_models(self, ids: list[str]) -> None:
        with self._database.read() as connection:
            files = journal.model_files(Sql.within(connection), ids)
        for file in files:
            with suppress(ServiceError):  # It is raised again for the sessions that it concerns.
                self._models.load(file)
